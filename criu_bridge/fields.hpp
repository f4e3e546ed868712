// The one encoding of all that passes between an image and the tools, which may be of different releases.
//
// A message is a list of "name=value" strings, each ended by a zero byte. Names may repeat. Readers ignore
// names that they do not know, so a later release may add fields; it may never drop one or change its
// meaning.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace criu_bridge {

// Sent by the library as "version". Raise it when the tools must treat newer libraries differently.
inline constexpr std::uint64_t kProtocolVersion = 2;  // 2: a rank may have members
inline constexpr std::size_t kLargestMessage = std::size_t{64} << 20;

// Getters throw base::Error for a field that is missing or is not a number.
class Fields {
 public:
  Fields() = default;
  explicit Fields(std::string bytes) : bytes_(std::move(bytes)) {}

  Fields& add(std::string_view name, std::string_view value);  // up to its first zero byte
  Fields& add(std::string_view name, std::uint64_t value);

  std::vector<std::string> all(std::string_view name) const;
  std::vector<std::uint64_t> numbers(std::string_view name) const;
  bool has(std::string_view name) const { return !all(name).empty(); }
  std::string text(std::string_view name) const;
  std::uint64_t number(std::string_view name) const;

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// On a stream, a frame is a 32-bit length and that many bytes. CRIU's own messages are framed the same way.
std::string frame(std::string_view body);
// Removes the first frame from `bytes` if it is whole. Throws base::Error for one above kLargestMessage.
std::optional<std::string_view> take_frame(std::string_view& bytes);
// Nothing at the end of input, on an error or a timeout, or for one above kLargestMessage.
std::optional<std::string> read_frame(int fd);

// Throws base::Error unless this release can serve the library that sent `message`.
void require_known_version(const Fields& message);

}  // namespace criu_bridge

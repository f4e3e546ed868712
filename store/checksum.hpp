// xxHash (XXH3), for telling damage and for finding duplicates. It is no defence against a forger: that is
// what private directories are for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace store {

struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const Digest&) const = default;
};

Digest digest(std::span<const std::byte> bytes);
std::uint64_t checksum(std::span<const std::byte> bytes);
inline std::uint64_t checksum(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

// Of bytes that come in pieces; how they are cut makes no difference.
class RunningChecksum {
 public:
  RunningChecksum();

  void add(std::string_view bytes);
  std::uint64_t value() const;

 private:
  alignas(64) std::array<std::byte, 576> state_{};  // xxHash's
};

// Never 0.
std::uint64_t random_id();

// Of the whole file at `fd`, which is also written to `copy_to` unless that is negative. Throws base::Error.
std::uint64_t checksum_file(int fd, const std::string& path, int copy_to = -1);

}  // namespace store

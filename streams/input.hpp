// Standard input, across a restart.
//
// A new launcher feeds the input from its start. So the rank counts and sums what it reads, and its shepherd
// reads as much of the new stream, which both proves that it is the same input and brings it to where the job
// was.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "store/checksum.hpp"

namespace streams {

inline constexpr const char* kInputRecord = "input";  // among a rank's records

// What is known of a file without reading all of a large one.
struct Fingerprint {
  std::uint64_t size = 0;
  std::uint64_t sum = 0;

  static std::optional<Fingerprint> of(const std::string& path);  // nothing unless it is a regular file
  bool operator==(const Fingerprint&) const = default;
};

// Of the file that the launcher reads, if that can be seen.
std::optional<Fingerprint> launchers_input();
// Whether what reaches this process is typed. Then it is not fed again, and says nothing about the job.
bool input_is_typed();

struct InputRecord {
  std::uint64_t position = 0;
  std::uint64_t sum = 0;              // of a stream: of the bytes before `position`
  std::string ahead{};                // of a stream: what had arrived and was not yet read
  bool is_whole = false;              // nothing follows `ahead`
  std::string path{};                 // set if the rank itself reads a file
  std::optional<Fingerprint> file{};  // that one, or the launcher's

  std::string encode() const;
  static InputRecord decode(std::string_view bytes);  // throws base::Error
};

// The standard input of this launch. It reads no more than it is asked about. Everything throws base::Error.
class Feed {
 public:
  explicit Feed(base::Seconds patience) : patience_(patience) {}

  // Whether the job of that record had this input.
  bool matches(const InputRecord& record);
  // Whether the job can go on without being given its input again.
  static bool can_do_without(const InputRecord& record);
  // Makes descriptor 0 go on where the record's job was, or without one from the start. Call it once.
  void go_on(const std::optional<InputRecord>& record);

 private:
  bool read_up_to(std::uint64_t end, base::Seconds patience);
  std::string_view bytes_from(std::uint64_t position) const;
  std::uint64_t end() const { return window_start_ + window_.size(); }

  base::Seconds patience_;
  std::string window_;  // the last bytes that were read
  std::uint64_t window_start_ = 0;
  store::RunningChecksum before_window_;
  bool has_ended_ = false;
};

}  // namespace streams

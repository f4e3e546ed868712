// Finds a job's output in the file that it printed to.
//
// The launcher interleaves what the ranks print, also within a line. So as long as the job is the only
// writer, its output is known by how often each byte occurs. Where the launcher labels lines, or others write
// too, whole lines are known by their text and counted, and whatever is not known to be the job's is left
// alone.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "streams/transcript.hpp"

namespace streams {

// "Early" is what was printed before the cut, and "late" the rest. Everything throws base::Error.
class LogFile {
 public:
  using Lines = std::function<void(const std::function<void(const Line&)>&)>;

  // The job's output begins at `start`. `lines` goes through all that were sent to the file.
  LogFile(std::string path, std::uint64_t start, const Lines& lines);

  bool holds_early_output() const;
  const std::string& late_output() const { return late_; }
  void remove_late_output();
  // The last early lines may never have arrived, if a `tee` or the launcher died first.
  void append_lost_output() const;

 private:
  using ByteCounts = std::array<std::int64_t, 256>;

  struct Known {
    std::uint64_t early = 0;  // how often it was printed wholly before the cut
    std::uint64_t late = 0;
    std::size_t early_bytes = 0;  // of the one that the cut fell into
  };

  struct Edit {
    std::size_t from = 0;
    std::string rest;  // takes the place of all from there on
  };

  std::string_view region_of(std::string_view file) const;
  std::optional<std::size_t> end_of_early_bytes(std::string_view region) const;
  std::optional<Edit> edit_by_bytes(std::string_view region) const;
  Edit edit_by_lines(std::string_view region);
  std::vector<std::string> lost_lines(std::string_view region) const;

  std::string path_;
  std::uint64_t start_;
  ByteCounts early_bytes_{};
  std::string late_;
  std::unordered_map<std::uint64_t, Known> lines_;  // by checksum: the late ones, and a sample of the early
  std::uint64_t sampled_ = 0;
  struct LastLine {
    int rank;
    std::string text;
  };
  std::deque<LastLine> last_early_;
  std::unordered_map<std::uint64_t, std::uint64_t> last_early_counts_;  // by checksum, among all early lines
};

}  // namespace streams

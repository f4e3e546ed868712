// The stored copy of what a job has printed.
//
// A shell empties `> log` before the job can resume, and a log that is appended to still holds what was
// printed after the checkpoint. To mend either, a restart must know what each rank printed, and when. So a
// rank, and every program that it starts, appends each of its writes to the rank's transcript: the files
// RANK.0, RANK.1 and so on, of which each stays below `ulimit -f`.
//
// At a cut the rank adds a mark with the checkpoint's id, unless it has printed nothing since the last. What
// lies before a rank's last mark of at most that id belongs to the checkpoint, and the rest came after it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace streams {

// The way that a write took.
enum class Channel : std::uint8_t { LaunchersOutput, LaunchersError, OwnOutput, OwnError };

inline constexpr std::uint64_t kWholeTranscript = std::numeric_limits<std::uint64_t>::max();  // as a cut

inline constexpr const char* kOutputRecord = "output";  // among a rank's records: its last mark

std::int64_t time_of_day();  // in nanoseconds

// Not thread-safe.
class TranscriptWriter {
 public:
  // Until this is called, and whenever the directory fails, entries wait in memory.
  void open(std::string directory, int rank);
  bool is_open() const { return !directory_.empty(); }
  const std::string& directory() const { return directory_; }

  // Before the bytes are printed, so that a restart knows every line that a log may hold. Waits out an
  // outage. The parts of one write have the same time.
  void add(Channel channel, std::int64_t time, std::string_view bytes) noexcept;
  void add_short_write(std::int64_t time, std::size_t written) noexcept;
  // Returns whether nothing waits any more.
  bool flush() noexcept;

  // Returns the files to sync. Throws base::Error.
  std::vector<std::string> mark(std::uint64_t checkpoint);
  std::uint64_t last_mark() const { return last_mark_; }  // 0 if there is none

  // In a forked child, since its parent will write them.
  void drop_waiting() { waiting_.clear(); }
  // In a restored process, whose descriptor is gone.
  void forget_descriptor() { fd_ = -1; }

 private:
  std::string segment_path(int segment) const;
  std::optional<std::uint64_t> size_of_open_segment() const;
  bool open_segment();
  void close_segment();
  void add_entry(std::uint32_t kind, std::int64_t time, std::string_view bytes) noexcept;
  bool append(std::string_view header, std::string_view bytes);

  std::string directory_;
  int rank_ = 0;
  int segment_ = 0;
  int fd_ = -1;  // the application may close it, or put a file of its own there
  std::pair<std::uint64_t, std::uint64_t> file_;
  std::uint64_t size_limit_ = 0;
  std::string waiting_;
  bool has_given_up_ = false;                 // on an outage that still lasts
  std::pair<int, std::uint64_t> marked_end_;  // segment and size
  std::uint64_t last_mark_ = 0;
};

struct Line {
  Channel channel = Channel::LaunchersOutput;
  std::string_view text;       // with its newline, unless it is the last
  std::size_t before_cut = 0;  // how many of its bytes were printed by then
  std::int64_t time = 0;
  int rank = 0;
};

// All of these throw base::Error.

// Those that have printed, in rising order.
std::vector<int> ranks_in_transcripts(const std::string& directory);

// In the order of time. Lines of different ranks never mix.
void for_each_line(const std::string& directory, std::span<const int> ranks, std::uint64_t cut,
                   const std::function<void(const Line&)>& take);

// The last that can be read of those up to `cut`; 0 if there is none.
std::uint64_t last_mark(const std::string& directory, int rank, std::uint64_t cut);

// Drops what the rank printed after the cut.
void cut_transcript(const std::string& directory, int rank, std::uint64_t cut);

}  // namespace streams

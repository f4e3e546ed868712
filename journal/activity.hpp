// When the job last changed a file. A file that is newer than that was changed by somebody else, whose work a
// rollback must not overwrite.
//
// A rank and its child programs share one small file in the period's directory, and rewrite it as they go.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace journal {

// In nanoseconds, like a modification time. Async-signal-safe.
std::int64_t wall_time();

// The file is rewritten before and after a change that comes at least this long after the last rewrite.
inline constexpr std::int64_t kActivityStep = 50'000'000;

std::string activity_path(const std::string& period_dir, int rank);
// What the file holds. Its first eight bytes are the time, which an interposer rewrites without allocating,
// and are left as 0 here. Lines of text follow.
std::string describe_activity();

// Everything throws base::Error.
class Activity {
 public:
  Activity(const std::string& dir, std::span<const std::uint64_t> periods);

  // False whenever that cannot be told.
  bool has_changed_since(const std::string& path) const;
  // Those that the job's launches named.
  const std::vector<std::string>& temporary_dirs() const { return temporary_dirs_; }

  // Before a rollback changes files, since their times tell nothing afterwards.
  void forget() const;

 private:
  std::vector<std::string> files_;
  std::int64_t last_ = 0;
  bool is_trusted_ = true;
  bool is_this_boot_ = true;
  std::vector<std::string> temporary_dirs_;
};

}  // namespace journal

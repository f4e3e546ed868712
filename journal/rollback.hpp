// Puts the job's files back as they were at a checkpoint, from the journals written since. For the tools.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace journal {

// Every shepherd calls this. It changes nothing, and throws base::Error, with the way out, if the files
// cannot be put back. The function that it returns does the work, and logs it: call that after
// store::adopt(), and wake no rank until all have. Rank 0 undoes the changes on shared file systems; those on
// a host's own disk fall to one of the shepherds that have that disk. Most ranks have nothing to do.
//
// After a crash it can be done again, for the same checkpoint or an older one.
[[nodiscard]] std::function<void()> plan_roll_back(const std::string& dir, std::uint64_t checkpoint, int rank,
                                                   const base::Settings& settings);

// The period to roll back to, if the newest run in `dir` has changed files and has no checkpoint. It stays
// the same until all ranks of a launch are in MPI_Init, and is gone after that rollback. Throws base::Error.
std::optional<std::uint64_t> unfinished_start(const std::string& dir);

// Why plan_roll_back() would refuse on this host, with the way out; empty if it would not.
std::string why_roll_back_is_refused(const std::string& dir, std::uint64_t checkpoint,
                                     const base::Settings& settings);

// What the rollback will change. Paths are today's, with CKPT_PATH_MAP applied.
struct PendingChanges {
  // Whether it brings back, rewrites or takes away `path` or a directory above it.
  bool touches(const std::string& path) const;
  // Whether the job has removed or renamed one of those, so that it comes back whatever is there now.
  bool brings_back(const std::string& path) const;
  // Whether the journal has the file's last bytes, as it does if the job has cut it short.
  bool refills(const std::string& path) const { return refilled.contains(path); }

  std::set<std::string> touched;
  std::set<std::string> brought_back;
  std::set<std::string> refilled;
};

// Reads all the journals, so ask only about a file that looks wrong. Throws base::Error.
PendingChanges pending_changes(const std::string& dir, std::uint64_t checkpoint,
                               const base::Settings& settings);

// What would keep plan_roll_back() from reading the journals. Throws base::Error.
std::vector<std::string> find_journal_damage(const std::string& dir, std::uint64_t checkpoint);

// For the image writer: makes Capture::files_to_sync durable. An entry is an absolute path, which may follow
// the inode number that it had at the cut. One that ends in "//" stands for its whole file system. Throws
// base::Error.
void sync_files(std::span<const std::string> entries);

}  // namespace journal

// Undoes single records, newest first.
//
// Journals leave out most changes to files that did not exist at the cut. So between two records such a file
// may be missing or stand in the way, and a step forces its result, unless it is for a file or directory
// that others may have added to. What looks wrong is only remembered, and
// is reported if no older record has settled that path by the end.
//
// A run of steps may be repeated after a crash, as long as needs_fence() was obeyed.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/paths.hpp"
#include "base/scoped_fd.hpp"
#include "journal/set_aside.hpp"
#include "journal/undo_log.hpp"

namespace journal {

class Undo {
 public:
  Undo(const std::string& dir, std::uint64_t checkpoint) : dir_(dir), aside_(dir, checkpoint) {}

  // Whether the steps so far must be durable, and recorded as done, before this one.
  bool needs_fence(const Record& record) const;

  // All paths are absolute here, and a Bytes record has its data. `plan` names a file that only this step may
  // make. Throws base::Error.
  void apply(const StoredRecord& step, const std::string& plan);

  // Makes the steps so far durable. Throws base::Error.
  void fence();

  const std::set<std::string>& changed() const { return changed_; }
  const std::map<std::string, std::string>& obstacles() const { return obstacles_; }  // by path
  std::string set_aside_place() const { return aside_.place(); }

 private:
  void clear(const std::string& path);
  void take_out_appends(const StoredRecord& step, const std::string& plan);
  void unmake_file(const StoredRecord& step, const std::string& plan);
  void unmake_directory(const StoredRecord& step);
  void mark_unrecorded(const std::string& directory, std::int64_t until, std::string_view listed = {});
  void restore_length(const Record& record);
  void restore_bytes(const Record& record);
  void restore_removed(const Record& record);
  void restore_regular(const Record& record);
  void restore_name(const Record& record);
  void restore_permissions(const Record& record);
  base::ScopedFd open_to_rewrite(const std::string& path);
  void note_entry_changed(const std::string& path);
  void forget_obstacles(const std::string& path);

  std::string dir_;
  SetAside aside_;
  std::set<std::string> changed_;
  std::map<std::string, std::string> obstacles_;
  std::set<std::string> rewritten_;  // since the last fence
  std::set<std::string> unsynced_;   // likewise
  bool renamed_ = false;             // likewise
};

// Returns false if nothing is at `path`. Throws base::Error.
bool sync_path(const std::string& path);

}  // namespace journal

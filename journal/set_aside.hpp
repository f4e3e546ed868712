// Keeps what a restart takes out of the job's files, by its whole path, in JournalPlace::set_aside_dir().
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "journal/undo_log.hpp"

namespace journal {

// Everything throws base::Error.
class SetAside {
 public:
  // Those that work on the same files at the same time need different suffixes.
  SetAside(const std::string& dir, std::uint64_t checkpoint, const std::string& suffix = {});

  // Empty until something has been set aside.
  std::string place() const { return used_ ? root_ : std::string(); }

  // Takes away whatever is at `path`, if anything.
  void move(const std::string& path);

  // Before bytes of a file are overwritten: copies a small file whole, once, and of a large one those bytes.
  void keep_overwritten(const std::string& path, std::uint64_t offset, std::uint64_t size);

  // Before a file is cut to `length`.
  void keep_tail(const std::string& path, std::uint64_t length);

  // Before `extents` are taken out of a file that holds `text`.
  void keep_extents(const std::string& path, std::string_view text, std::span<const Extent> extents);

  // Another file is at `path` from now on. `made_by_rollback`: nothing in it is the job's.
  void note_replaced(const std::string& path, bool made_by_rollback);

 private:
  std::string free_name(const std::string& path);

  std::string root_;
  bool used_ = false;
  std::set<std::string> kept_whole_;
};

// Copies a regular file's bytes in [offset, offset + size) to a new, durable file with the same mode.
void copy_part(const std::string& from, const std::string& to, std::uint64_t offset, std::uint64_t size);

}  // namespace journal

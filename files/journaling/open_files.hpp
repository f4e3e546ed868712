// How to reach the files that the application has open. Unlike a Journal, this outlasts the period.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/paths.hpp"

namespace files {

// What a file is, without its size and its times of change. Asking for those makes its next write dearer:
// Linux then stamps it anew, and a network file system flushes it.
struct Identity {
  base::Status status{};  // only the device, inode, mode and number of links
  std::int64_t born = 0;  // 0 where the file system does not tell
};
// As base::fresh_status() finds the file. Not for a thread that counts as the application's.
std::optional<Identity> identify(int at, const char* path);
bool is_same_file(const std::string& path, const base::Status& status);

// Not thread-safe.
class OpenFiles {
 public:
  // The name under which the file open at `fd` can be found now: the one that it was opened by, or once that
  // has been removed, one that the application has linked it to.
  std::optional<std::string> current_name(int fd, const base::Status& status) const;
  enum class NewName { Linked, Renamed };
  void note_new_name(const std::string& path, NewName kind);

  // A descriptor for reading the file at `fd`. Each file gets one, which is never closed: that would drop the
  // application's fcntl locks on the file.
  int lasting_reader(int fd, const base::Status& status);

  // Whether the application has ever taken a file lock.
  bool uses_locks() const { return uses_locks_; }
  void note_lock() { uses_locks_ = true; }

 private:
  bool uses_locks_ = false;
  std::map<base::FileId, std::string> further_names_;
  std::map<base::FileId, int> readers_;
};

}  // namespace files

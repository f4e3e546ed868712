// Finds what the job appended to a file among what others did, and takes it out.
//
// An append is looked for where it was written, and then nearby: a rollback of another job may have taken
// bytes out before it. The file keeps its inode, since others may have it open for appending.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/scoped_fd.hpp"
#include "journal/undo_log.hpp"

namespace journal {

struct OwnBytes {
  std::vector<Extent> extents;  // in rising order, and not touching
  std::string obstacle;         // why there may be more
};

// Everything throws base::Error.
class AppendedFile {
 public:
  // Waits a little for writers and rollbacks that hold its flock().
  AppendedFile(base::ScopedFd file, std::string path);
  AppendedFile(const AppendedFile&) = delete;
  AppendedFile& operator=(const AppendedFile&) = delete;
  ~AppendedFile();

  int fd() const { return file_.get(); }
  std::string_view text() const { return text_; }  // as it was at first

  // `step` is a Made or Appending record.
  OwnBytes find(const StoredRecord& step) const;

  // Moving the others' bytes down cannot be repeated, so it is written to the file `plan` first. If that
  // exists, finish() completes the work instead of find() and take_out().
  void take_out(const std::vector<Extent>& extents, const std::string& plan) const;
  void finish(const std::string& plan) const;

 private:
  base::ScopedFd file_;
  std::string path_;
  std::int64_t modified_ = 0;
  std::string_view text_;
};

// False where that cannot be told.
bool is_open_for_writing(const std::string& path);

}  // namespace journal

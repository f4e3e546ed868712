#include "files/journaling/visitor.hpp"

#include <fcntl.h>

namespace files {
namespace {

// Later visits have no end, so that a loop which rewrites a file does not fill the disk with its log.
constexpr std::size_t kMostVisits = 100'000;

}  // namespace

bool Visitor::stay(base::FileId file, int fd) {
  const auto visit = open_.find(file);
  if (visit != open_.end() && fd >= 0) visit->second.descriptors.insert(fd);
  return visit != open_.end();
}

void Visitor::arrive(base::FileId file, const std::string& path, int fd, bool uses_locks) {
  const auto status = fd >= 0 ? base::fresh_status(fd, "") : base::fresh_status(AT_FDCWD, path.c_str());
  if (!status) return;
  logs_.attempt([&] {
    if (logs_.is_early()) logs_.early_room();
    const Open visit{path, &logs_.log_for(path), {status->inode, status->born}};
    visit.log->add({.fact = journal::Fact::Arrived,
                    .modified = status->modified,
                    .mode = (status->was_last_written() ? journal::kTelling : 0U) |
                            (uses_locks ? journal::kUnderLock : 0U)},
                   journal::bytes_of(visit.mark));
    visit.log->commit(Sync::Later);
    open_[file] = visit;
    visited_.insert(file);
    stay(file, fd);
  });
}

std::vector<int> Visitor::descriptors(std::optional<base::FileId> only) const {
  std::vector<int> all;
  for (const auto& [file, visit] : open_) {
    if (only.value_or(file) == file)
      all.insert(all.end(), visit.descriptors.begin(), visit.descriptors.end());
  }
  return all;
}

// A visit to a file that cannot be found any more has no end in the log, and so covers all later changes.
void Visitor::leave(base::FileId file) {
  if (ended_ == kMostVisits) return;
  const auto visit = open_.extract(file);
  if (!visit) return;
  ++ended_;
  const Open& open = visit.mapped();
  const std::optional<base::FreshStatus> status = base::fresh_status(AT_FDCWD, open.path.c_str());
  if (!status || status->inode != open.mark.inode || status->born != open.mark.born) return;
  logs_.attempt([&] {
    open.log->add({.fact = journal::Fact::Left, .modified = status->modified}, journal::bytes_of(open.mark));
    open.log->commit(Sync::Later);
  });
}

void Visitor::leave_all() {
  while (!open_.empty() && ended_ < kMostVisits) leave(open_.begin()->first);
}

}  // namespace files

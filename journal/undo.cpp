#include "journal/undo.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/error.hpp"
#include "job/journal_place.hpp"
#include "job/place.hpp"
#include "journal/appends.hpp"
#include "journal/left_in_place.hpp"
#include "journal/log_file.hpp"
#include "journal/rollback.hpp"
#include "platform/processes.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace journal {
namespace {

constexpr const char* kMissing = "it is missing";

bool is_directory(const std::string& path) {
  const std::optional<base::Status> status = base::status_of(path);
  return status && S_ISDIR(status->st_mode);
}

void sync_file_system(std::string path) {
  while (!is_directory(path) && path != base::parent_of(path)) path = base::parent_of(path);
  const base::ScopedFd directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory && ::syncfs(directory.get()) != 0)
    base::fail_errno("cannot sync the file system of {}", path);
}

}  // namespace

bool sync_path(const std::string& path) {
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return false;
  // Some file systems cannot sync a directory.
  if (::fsync(file.get()) == 0 || errno == EINVAL || errno == EROFS) return true;
  const int cause = errno;
  const std::string why = fmt::format("cannot sync {}: {}", path, base::errno_text(cause));
  if ((cause == EDQUOT || cause == ENOSPC || cause == EIO) && !is_directory(path))
    throw WritesLost(why, path);
  throw base::Error(why);
}

void sync_files(std::span<const std::string> entries) {
  // In a rank, closing another descriptor of a file would drop the application's fcntl locks on it.
  std::map<base::FileId, int> open;
  for (const int fd : entries.empty() ? std::vector<int>() : platform::open_descriptors()) {
    if (const auto status = base::status_of(fd); status && (::fcntl(fd, F_GETFL) & O_PATH) == 0)
      open[base::id_of(*status)] = fd;
  }
  const auto sync = [&](const std::string& path) {
    const auto found = open.find(base::id_of(base::status_of(path).value_or(base::Status{})));
    if (found == open.end()) return sync_path(path);
    if (::fsync(found->second) == 0 && cached_id(found->second) == found->first) return true;
    if (errno == EIO || errno == ENOSPC || errno == EDQUOT) base::fail_errno("cannot sync {}", path);
    return sync_path(path);
  };
  std::set<std::string> file_systems;
  for (const std::string& entry : entries) {
    const std::size_t digits = std::min(entry.find_first_not_of("0123456789"), entry.size());
    const std::string path = entry.substr(digits);
    // A file that is gone, or has made way for another, has been renamed or removed since the cut. A rollback
    // will bring it back, so it must be durable wherever it is now.
    if (path.ends_with("//") || !sync(path) ||
        (digits > 0 && base::inode_at(path) != base::to_number(entry))) {
      file_systems.insert(base::parent_of(path));
    }
  }
  for (const std::string& path : file_systems) sync_file_system(path);
}

// A rename cannot be repeated along with its neighbours. Nor can a write to a path that gets another file,
// or whose bytes move.
bool Undo::needs_fence(const Record& record) const {
  const bool displaces =
      record.fact == Fact::Removed || record.fact == Fact::Appending || record.fact == Fact::Made;
  return renamed_ || record.fact == Fact::Renamed || (displaces && rewritten_.contains(record.path));
}

void Undo::fence() {
  for (const std::string& path : unsynced_) sync_path(path);
  unsynced_.clear();
  rewritten_.clear();
  renamed_ = false;
}

void Undo::apply(const StoredRecord& step, const std::string& plan) {
  const Record& record = step.record;
  switch (record.fact) {
    case Fact::Made:
      return unmake_file(step, plan);
    case Fact::MadeDirectory:
      return unmake_directory(step);
    case Fact::Appending:
      return take_out_appends(step, plan);
    case Fact::Listed:
      if (step.lost_until) mark_unrecorded(record.path, *step.lost_until, record.data);
      return;
    case Fact::Absent:
      // A kept link is only emptied, since the removal that made it has yet to be undone.
      if (job::Place(dir_).is_bookkeeping(record.path)) return restore_length({.path = record.path});
      return clear(record.path);
    case Fact::Length:
      return restore_length(record);
    case Fact::Bytes:
      return restore_bytes(record);
    case Fact::Removed:
      return restore_removed(record);
    case Fact::Renamed:
      return restore_name(record);
    case Fact::Permissions:
      return restore_permissions(record);
    default:
      return;
  }
}

void Undo::note_entry_changed(const std::string& path) {
  changed_.insert(path);
  unsynced_.insert(base::parent_of(path));
}

void Undo::forget_obstacles(const std::string& path) {
  std::erase_if(obstacles_, [&](const auto& obstacle) { return base::is_within(obstacle.first, path); });
}

void Undo::clear(const std::string& path) {
  forget_obstacles(path);
  if (!base::status_of(path)) return;
  aside_.move(path);
  note_entry_changed(path);
}

base::ScopedFd Undo::open_to_rewrite(const std::string& path) {
  rewritten_.insert(path);
  const std::optional<base::Status> status = base::status_of(path);
  if (!status || !S_ISREG(status->st_mode)) {
    obstacles_[path] = kMissing;
    return {};
  }
  const mode_t mode = status->st_mode & ALLPERMS;
  const mode_t usable = mode | S_IRUSR | S_IWUSR;
  if (usable != mode) ::chmod(path.c_str(), usable);
  base::ScopedFd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) base::fail_errno("cannot write to {}", path);
  if (usable != mode) ::fchmod(file.get(), mode);
  unsynced_.insert(path);
  return file;
}

void Undo::take_out_appends(const StoredRecord& step, const std::string& plan) {
  const Record& record = step.record;
  base::ScopedFd opened = open_to_rewrite(record.path);
  if (!opened) return;
  const AppendedFile file(std::move(opened), record.path);
  if (store::is_present(plan)) {
    file.finish(plan);
  } else if (const std::vector<Extent> own = file.find(step).extents; !own.empty()) {
    aside_.keep_extents(record.path, file.text(), own);
    file.take_out(own, plan);
    changed_.insert(record.path);
  }
  const std::optional<base::Status> status = base::status_of(file.fd());
  if (record.fact == Fact::Appending && status && base::size_of(*status) == record.number)
    base::set_modified(file.fd(), record.modified);
}

// It stays if it holds others' bytes, or is about to.
void Undo::unmake_file(const StoredRecord& step, const std::string& plan) {
  const std::string& path = step.record.path;
  const std::optional<base::Status> status = base::status_of(path);
  if (status && S_ISREG(status->st_mode)) {
    const bool is_in_use = is_open_for_writing(path);
    const auto is_all_ours = [&] {
      const AppendedFile file(open_to_rewrite(path), path);
      const std::vector<Extent> own =
          store::is_present(plan) ? std::vector<Extent>() : file.find(step).extents;
      return file.text().size() == (own.empty() ? 0 : own.front().size);
    };
    if (!is_in_use && is_all_ours()) return clear(path);
    take_out_appends(step, plan);
  }
  forget_obstacles(path);
}

void Undo::unmake_directory(const StoredRecord& step) {
  const std::string& path = step.record.path;
  forget_obstacles(path);
  if (::rmdir(path.c_str()) == 0) return note_entry_changed(path);
  if (!is_directory(path)) return;
  mark_left_in_place(dir_, path);
  unsynced_.insert(job::JournalPlace(dir_).left_in_place_dir());
  if (step.lost_until) mark_unrecorded(path, *step.lost_until);
}

void Undo::mark_unrecorded(const std::string& directory, std::int64_t until, std::string_view listed) {
  if (!is_directory(directory)) return;
  std::set<std::uint64_t> old_names;
  for (; !listed.empty(); listed.remove_prefix(std::min(listed.size(), sizeof(std::uint64_t)))) {
    old_names.insert(from_bytes<std::uint64_t>(listed.substr(0, sizeof(std::uint64_t))));
  }
  for (const std::string& name : store::entries_of(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    const std::optional<base::Status> status =
        old_names.contains(store::checksum(name)) ? std::nullopt : base::status_of(path);
    if (!status || status->st_uid != ::geteuid() || base::modified_at(*status) > until + kClockSlack)
      continue;
    mark_left_in_place(dir_, path);
    unsynced_.insert(job::JournalPlace(dir_).left_in_place_dir());
    mark_unrecorded(path, until);
  }
}

void Undo::restore_length(const Record& record) {
  const base::ScopedFd file = open_to_rewrite(record.path);
  const std::optional<base::Status> status = file ? base::status_of(file.get()) : std::nullopt;
  if (!status) return;
  if (base::size_of(*status) < record.number) {
    obstacles_[record.path] =
        fmt::format("something else has cut it from {} to {} bytes", record.number, base::size_of(*status));
    return;
  }
  if (base::size_of(*status) > record.number) {
    aside_.keep_tail(record.path, record.number);
    if (::ftruncate(file.get(), static_cast<off_t>(record.number)) != 0) {
      base::fail_errno("cannot shorten {}", record.path);
    }
    changed_.insert(record.path);
  }
  base::set_modified(file.get(), record.modified);
  obstacles_.erase(record.path);
}

void Undo::restore_bytes(const Record& record) {
  const base::ScopedFd file = open_to_rewrite(record.path);
  if (!file) return;
  std::string now(record.data.size(), '\0');
  if (store::read_at(file.get(), std::as_writable_bytes(std::span(now)), record.number) &&
      now == record.data) {
    return;
  }
  aside_.keep_overwritten(record.path, record.number, record.data.size());
  if (::lseek(file.get(), static_cast<off_t>(record.number), SEEK_SET) < 0) {
    base::fail_errno("cannot write to {}", record.path);
  }
  store::write_to(file.get(), std::as_bytes(std::span(record.data)), record.path);
  changed_.insert(record.path);
}

void Undo::restore_removed(const Record& record) {
  const char* path = record.path.c_str();
  if (S_ISDIR(record.mode) && is_directory(record.path)) return;
  if (!is_directory(base::parent_of(record.path))) {
    obstacles_[record.path] = "its directory is missing";
    return;
  }
  if (S_ISREG(record.mode)) return restore_regular(record);
  clear(record.path);
  const int result = S_ISDIR(record.mode)   ? ::mkdir(path, S_IRWXU)
                     : S_ISLNK(record.mode) ? ::symlink(record.data.c_str(), path)
                                            : ::mknod(path, record.mode, 0);
  if (result != 0) base::fail_errno("cannot create {}", record.path);
  if (!S_ISLNK(record.mode)) ::chmod(path, record.mode & ALLPERMS);
  note_entry_changed(record.path);
}

// Without a kept link the file starts empty, and the records before this one fill it.
void Undo::restore_regular(const Record& record) {
  const std::string& kept_path = record.data;
  const std::optional<base::Status> kept = kept_path.empty() ? std::nullopt : base::status_of(kept_path);
  if (!kept_path.empty() && !kept) {
    obstacles_[record.path] = fmt::format("its copy {} is missing", kept_path);
    return;
  }
  const std::optional<base::Status> now = base::status_of(record.path);
  if (kept && now && base::id_of(*kept) == base::id_of(*now)) return;
  clear(record.path);
  if (!kept) {
    ::fchmod(store::create_private_file(record.path).get(), record.mode & ALLPERMS);
  } else if (::link(kept_path.c_str(), record.path.c_str()) != 0) {
    copy_part(kept_path, record.path, 0, base::size_of(*kept));
  }
  aside_.note_replaced(record.path, !kept);
  note_entry_changed(record.path);
}

void Undo::restore_permissions(const Record& record) {
  const std::optional<base::Status> status = base::status_of(record.path);
  if (!status || (status->st_mode & S_IFMT) != (record.mode & S_IFMT) || status->st_mode == record.mode)
    return;
  if (::chmod(record.path.c_str(), record.mode & ALLPERMS) != 0)
    base::fail_errno("cannot put the permissions of {} back", record.path);
  changed_.insert(record.path);
  unsynced_.insert(record.path);
}

// A rename that succeeded is followed by an Absent record for its old name, which has been undone by now. So
// if the old name exists, the rename never happened or has been undone already.
void Undo::restore_name(const Record& record) {
  const std::string& old_name = record.path;
  const std::string& new_name = record.data;
  renamed_ = true;
  if (base::status_of(old_name)) return;
  for (auto& [path, obstacle] : std::exchange(obstacles_, {})) {
    obstacles_[base::is_within(path, new_name) ? old_name + path.substr(new_name.size()) : path] =
        std::move(obstacle);
  }
  if (::rename(new_name.c_str(), old_name.c_str()) != 0) {
    if (errno != ENOENT && errno != ENOTDIR)
      base::fail_errno("cannot rename {} back to {}", new_name, old_name);
    obstacles_[old_name] = fmt::format("the job renamed it to {}, which is missing", new_name);
    return;
  }
  aside_.note_replaced(old_name, false);
  aside_.note_replaced(new_name, false);
  note_entry_changed(old_name);
  unsynced_.insert(base::parent_of(new_name));
}

}  // namespace journal

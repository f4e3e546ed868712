#include "process/files/journal.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/log.hpp"
#include "process/files/proc.hpp"
#include "store/disk.hpp"
#include "store/layout.hpp"

namespace process::files {
namespace {

constexpr std::uint64_t kBlock = std::uint64_t{256} << 10;
constexpr std::uint64_t kMostReadAhead = 256;  // blocks
// Forgetting costs only records that were not needed.
constexpr std::size_t kMostRemembered = 100'000;

// Another rank has removed the file meanwhile, and so has saved it.
struct Vanished : std::exception {};

std::uint64_t blocks_for(std::uint64_t bytes) { return bytes / kBlock + (bytes % kBlock != 0 ? 1 : 0); }

std::string kept_name(const Status& status) { return fmt::format("kept-{}", status.st_ino); }

bool is_same_file(const std::string& path, const Status& status) {
  const std::optional<Status> other = status_of(path);
  return other && id_of(*other) == id_of(status);
}

// Closing a second descriptor would drop the application's fcntl locks, so its own is used where it can be.
bool is_plainly_readable(int fd) {
  return fd >= 0 && (::fcntl(fd, F_GETFL) & (O_ACCMODE | O_DIRECT)) == O_RDWR;
}

bool holds_fcntl_lock(int fd) {
  return fd >= 0 &&
         read_kernel_file(fmt::format("/proc/self/fdinfo/{}", fd)).find("POSIX") != std::string::npos;
}

// A descriptor for reading the file at `fd`, which is never closed. Each file gets one.
int lasting_reader(int fd, const Status& status) {
  static auto& readers = *new std::map<FileId, int>;
  int& reader = readers.try_emplace(id_of(status), -1).first->second;
  // The application may have closed it, or a restart may have.
  const std::optional<Status> now = status_of(reader);
  if (!now || id_of(*now) != id_of(status) ||
      (::fcntl(reader, F_GETFL) & (O_ACCMODE | O_DIRECT)) != O_RDONLY) {
    reader = ::open(proc_path(fd).c_str(), O_RDONLY | O_CLOEXEC);
  }
  return reader;
}

// A network file system must not answer from its cache, which may lack what other hosts wrote before the cut.
// Asking the server also drops such stale pages.
std::optional<std::uint64_t> fresh_size(int fd, const std::string& path) {
  struct statx status {};
  const int how = AT_EMPTY_PATH | AT_STATX_FORCE_SYNC;
  if (::statx(fd >= 0 ? fd : AT_FDCWD, fd >= 0 ? "" : path.c_str(), how, STATX_SIZE, &status) != 0) return {};
  return status.stx_size;
}

std::string read_block(int fd, std::uint64_t offset, std::uint64_t size) {
  std::string data(size, '\0');
  std::size_t total = 0;
  while (total < size) {
    const ssize_t got = ::pread(fd, data.data() + total, size - total, static_cast<off_t>(offset + total));
    if (got < 0 && errno != EINTR) base::fail_errno("its old contents could not be read");
    if (got == 0) break;  // another rank has cut it short, and has saved the rest
    if (got > 0) total += static_cast<std::size_t>(got);
  }
  data.resize(total);
  return data;
}

}  // namespace

Journal::Journal(const base::Settings& settings, const Exclusions& excluded, std::uint64_t epoch, int rank)
    : settings_(settings), excluded_(excluded), epoch_(epoch), rank_(rank) {}

std::string Journal::domain_of(const std::string& directory, dev_t device) const {
  Status ours{};
  const bool beside_checkpoints = ::stat(settings_.dir.c_str(), &ours) == 0 && ours.st_dev == device;
  if (beside_checkpoints || !base::is_on_local_file_system(directory)) return kSharedDomain;
  const std::string boot = read_kernel_file("/proc/sys/kernel/random/boot_id");
  return kHostDomainPrefix + boot.substr(0, boot.find('\n'));
}

LogWriter& Journal::log_for(const std::string& path) {
  const std::string directory = path.starts_with('/') ? parent_of(path) : settings_.dir;
  Status status{};
  ::stat(directory.c_str(), &status);
  LogWriter*& log = log_by_device_[status.st_dev];
  if (log == nullptr) {
    const std::string domain = domain_of(directory, status.st_dev);
    const std::string place = fmt::format("{}/{}", store::journal_dir(settings_.dir, epoch_), domain);
    log = &logs_.try_emplace(domain, place, rank_).first->second;
  }
  return *log;
}

// Runs `steps` as one batch. Returns false if the change to `path` cannot be undone.
template <class Steps>
bool Journal::record(const std::string& path, Steps steps) noexcept {
  if (contents_.size() > kMostRemembered) contents_.clear();
  if (settled_.size() > kMostRemembered) settled_.clear();
  if (new_directories_.size() > kMostRemembered) new_directories_.clear();
  LogWriter* log = nullptr;
  try {
    log = &log_for(path);
    steps(*log);
    log->commit();
    return true;
  } catch (const Vanished&) {
    log->abort();
    return false;
  } catch (const std::exception& error) {
    if (log != nullptr) log->abort();
    give_up(path, error.what());
    return false;
  }
}

void Journal::give_up(const std::string& path, const char* why) noexcept {
  LogWriter* log = nullptr;
  try {
    if (!std::exchange(warned_, true)) {
      base::warn("rank {}: a restart from checkpoint {} could not put {} back, since {}", rank_, epoch_, path,
                 why);
    }
    log = &log_for(path);
    log->add({.fact = Fact::Lost, .path = path, .data = why});
    log->commit();
  } catch (const std::exception&) {
    if (log != nullptr) log->abort();
    mark_incomplete(store::journal_dir(settings_.dir, epoch_));
  }
}

Journal::Contents& Journal::add_length(LogWriter& log, const File& file) {
  const auto [entry, is_first] = contents_.try_emplace(id_of(file.status));
  Contents& contents = entry->second;
  if (is_first) {
    contents.length = fresh_size(file.fd, file.path).value_or(size_of(file.status));
    contents.unsaved = blocks_for(contents.length);
    contents.saved.resize(contents.unsaved);
    log.add({.fact = Fact::Length,
             .path = file.path,
             .number = contents.length,
             .modified = modified_at(file.status)});
  }
  return contents;
}

// Each batch costs a sync, so a file that is rewritten from front to back is saved in growing pieces.
void Journal::add_bytes(LogWriter& log, const File& file, Contents& contents, Extent extent) {
  if (extent.size == 0 || extent.offset >= contents.length) return;
  const std::uint64_t first = extent.offset / kBlock;
  std::uint64_t end = blocks_for(extent.offset + std::min(extent.size, contents.length - extent.offset));
  const auto bytes_in = [&](std::uint64_t block) {
    return std::min(kBlock, contents.length - block * kBlock);
  };
  std::uint64_t needed = 0;
  for (std::uint64_t block = first; block < end; ++block)
    needed += contents.saved[block] ? 0 : bytes_in(block);
  if (needed == 0) return;
  const std::uint64_t room = settings_.files_limit - bytes_saved_;
  if (needed > room) {
    base::fail("its old contents did not fit into CKPT_FILES_LIMIT ({} bytes a rank)", settings_.files_limit);
  }
  const bool in_sequence = contents.saved[first] || (first > 0 && contents.saved[first - 1]);
  contents.read_ahead = in_sequence ? std::min(2 * contents.read_ahead, kMostReadAhead) : 1;
  end += std::min({contents.read_ahead - 1, (room - needed) / kBlock / 2, contents.saved.size() - end});

  base::ScopedFd opened;
  int source = file.fd;
  if (!is_plainly_readable(file.fd)) {
    if (holds_fcntl_lock(file.fd)) {
      source = lasting_reader(file.fd, file.status);
    } else {
      opened.reset(::open((file.fd >= 0 ? proc_path(file.fd) : file.path).c_str(), O_RDONLY | O_CLOEXEC));
      source = opened.get();
    }
    if (source < 0 && errno == ENOENT) throw Vanished();
    if (source < 0) base::fail_errno("its old contents could not be read");
  }
  for (std::uint64_t block = first; block < end; ++block) {
    if (contents.saved[block]) continue;
    std::string data = read_block(source, block * kBlock, bytes_in(block));
    if (!data.empty()) {
      log.add({.fact = Fact::Bytes, .path = file.path, .data = std::move(data), .number = block * kBlock});
    }
    bytes_saved_ += bytes_in(block);
    contents.saved[block] = true;
    --contents.unsaved;
  }
}

std::uint64_t Journal::save(const File& file, Extent extent) noexcept {
  const FileId id = id_of(file.status);
  const bool saved =
      record(file.path, [&](LogWriter& log) { add_bytes(log, file, add_length(log, file), extent); });
  Contents& contents = contents_[id];
  contents.is_ignored = !saved;
  return saved && contents.unsaved > 0 ? contents.length : 0;
}

// A file that was removed while open lives on in a journal, where later writes would reach it.
std::string Journal::find_kept_link(const Status& status) const {
  try {
    for (const std::uint64_t id : store::journal_ids(settings_.dir)) {
      const std::string path =
          fmt::format("{}/{}/{}", store::journal_dir(settings_.dir, id), kSharedDomain, kept_name(status));
      if (is_same_file(path, status)) return path.substr(settings_.dir.size() + 1);
    }
  } catch (const base::Error&) {
    mark_incomplete(store::journal_dir(settings_.dir, epoch_));
  }
  return {};
}

std::uint64_t Journal::before_change(int fd, Extent extent) noexcept {
  const std::optional<Status> status = status_of(fd);
  if (!status || !S_ISREG(status->st_mode) || status->st_nlink == 0) return 0;
  if (const auto known = contents_.find(id_of(*status)); known != contents_.end()) {
    const Contents& contents = known->second;
    if (contents.is_new || contents.is_ignored || contents.unsaved == 0) return 0;
    if (extent.size == 0 || extent.offset >= contents.length) return contents.length;
    const std::uint64_t end =
        blocks_for(extent.offset + std::min(extent.size, contents.length - extent.offset));
    std::uint64_t block = extent.offset / kBlock;
    while (block < end && contents.saved[block]) ++block;
    if (block == end) return contents.length;
  }
  const std::optional<std::string> name = current_name(fd, *status);
  const std::string path = name ? *name : find_kept_link(*status);
  if (!path.empty() && !(name && excluded_.contains(path))) return save({path, *status, fd}, extent);
  // It may yet be renamed to a path that is not excluded, so only the descriptor remembers this.
  return 0;
}

void Journal::before_change(const std::string& path, Extent extent) noexcept {
  const std::optional<Status> status = status_of(path);
  if (!status || !S_ISREG(status->st_mode) || is_new(*status) || excluded_.contains(path)) return;
  const auto known = contents_.find(id_of(*status));
  if (known == contents_.end() || !known->second.is_ignored) save({path, *status}, extent);
}

bool Journal::is_new(const Status& status) const {
  const auto known = contents_.find(id_of(status));
  return known != contents_.end() && known->second.is_new && !S_ISDIR(status.st_mode);
}

void Journal::settle(const std::string& path) {
  if (const auto directory = status_of(parent_of(path))) settled_.emplace(id_of(*directory), name_of(path));
}

bool Journal::is_settled(const std::string& path) const {
  const std::optional<Status> directory = status_of(parent_of(path));
  return directory && (new_directories_.contains(id_of(*directory)) ||
                       settled_.contains({id_of(*directory), name_of(path)}));
}

// Ranks often make the same directory at once. The loser's record would be undone too early, along with what
// the winner has moved there, so it looks again once its place in the order is fixed.
void Journal::record_absent(const std::string& path) noexcept {
  if (excluded_.contains(path)) return;
  record(path, [&](LogWriter& log) {
    log.take_ticket();
    if (status_of(path)) return;
    log.add({.fact = Fact::Absent, .path = path});
    settle(path);
  });
}

void Journal::before_create(const std::string& path) noexcept {
  if (!is_settled(path)) record_absent(path);
}

// Always recorded: it could otherwise pass for an old directory that was removed from the same place.
void Journal::before_create_directory(const std::string& path) noexcept { record_absent(path); }

void Journal::created(const Status& status) noexcept {
  if (contents_.size() > kMostRemembered) contents_.clear();
  if (S_ISDIR(status.st_mode)) {
    new_directories_.insert(id_of(status));
  } else {
    contents_[id_of(status)] = {.is_new = true};
  }
}

void Journal::created_unannounced(const std::string& path, const Status& status) noexcept {
  if (!is_settled(path) && !excluded_.contains(path)) record_vacated(path);
  created(status);
}

// The copy comes back as a file of its own. So where there are other names, what has been saved under one of
// them does not count for another.
void Journal::add_copy(LogWriter& log, const File& file) {
  const FileId id = id_of(file.status);
  const bool has_other_names = file.status.st_nlink > 1;
  if (has_other_names) contents_.erase(id);
  Contents& contents = add_length(log, file);
  if (contents.is_ignored) base::fail("its old contents are lost");
  add_bytes(log, file, contents, from_offset(0));
  if (!has_other_names) return;
  contents_.erase(id);
  log.add({.fact = Fact::Note,
           .data = "the job removed a file that had other hard links. It comes back as a separate file, and "
                   "what the job had written to it since the checkpoint may remain under one of the names"});
}

// A regular file is kept by a hard link, which costs nothing, or failing that by a copy.
void Journal::add_removal(LogWriter& log, const std::string& path, const Status& status) {
  Record removed{.fact = Fact::Removed, .path = path, .mode = status.st_mode};
  if (S_ISLNK(status.st_mode)) removed.data = link_target(path);
  if (S_ISREG(status.st_mode)) {
    const std::string kept = fmt::format("{}/{}", log.directory(), kept_name(status));
    if (::link(path.c_str(), kept.c_str()) == 0 || is_same_file(kept, status)) {
      store::sync_dir(log.directory());
      removed.data = kept_name(status);
    } else {
      add_copy(log, {path, status});
    }
  }
  log.add(removed);
}

void Journal::before_remove(const std::string& path) noexcept {
  const std::optional<Status> status = status_of(path);
  if (!status || is_new(*status) || S_ISSOCK(status->st_mode) || excluded_.contains(path)) return;
  if (!record(path, [&](LogWriter& log) { add_removal(log, path, *status); })) {
    contents_[id_of(*status)].is_ignored = true;
  } else if (S_ISDIR(status->st_mode)) {
    new_directories_.erase(id_of(*status));
  } else {
    settle(path);
  }
}

bool Journal::before_rename(const std::string& from, const std::string& to) noexcept {
  const std::optional<Status> source = status_of(from);
  if (!source || is_same_file(to, *source)) return false;
  const bool must_return = !is_new(*source) && !excluded_.contains(from);
  const std::optional<Status> target = status_of(to);
  if (target) before_remove(to);
  if (!must_return && !target) before_create(to);
  return must_return &&
         record(from, [&](LogWriter& log) { log.add({.fact = Fact::Renamed, .path = from, .data = to}); });
}

void Journal::renamed(const std::string& from) noexcept { record_vacated(from); }

void Journal::record_vacated(const std::string& path) noexcept {
  record(path, [&](LogWriter& log) { log.add({.fact = Fact::Absent, .path = path}); });
  settle(path);
}

void Journal::before_exchange(const std::string& one, const std::string& other) noexcept {
  for (const std::string& path : {one, other}) {
    const std::optional<Status> status = status_of(path);
    if (status && S_ISDIR(status->st_mode) && !excluded_.contains(path)) {
      give_up(path, "exchanging directories cannot be undone");
    } else {
      before_remove(path);
    }
  }
}

void Journal::note(const std::string& text) noexcept {
  if (!notes_.insert(text).second) return;
  record("", [&](LogWriter& log) { log.add({.fact = Fact::Note, .data = text}); });
}

}  // namespace process::files

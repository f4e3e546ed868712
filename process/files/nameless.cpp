#include "process/files/nameless.hpp"

#include <sys/mman.h>

#include "base/error.hpp"
#include "store/disk.hpp"

namespace process::files {
namespace {

constexpr std::string_view kMemfdPrefix = "/memfd:";
constexpr std::string_view kDeletedSuffix = " (deleted)";

// Leaves the holes out. Moves the offset of `fd`.
std::vector<Extent> data_extents(int fd, std::uint64_t size) {
  std::vector<Extent> extents;
  for (off_t start = 0; (start = ::lseek(fd, start, SEEK_DATA)) >= 0;) {
    const off_t end = ::lseek(fd, start, SEEK_HOLE);
    if (end <= start) return {{0, size}};
    extents.push_back({static_cast<std::uint64_t>(start), static_cast<std::uint64_t>(end - start)});
    start = end;
  }
  return errno == ENXIO ? extents : std::vector<Extent>{{0, size}};
}

// The kernel grants a write lease only on a file that has been opened just once.
bool is_open_elsewhere(int fd) {
  if (::fcntl(fd, F_SETLEASE, F_WRLCK) != 0) return errno == EAGAIN;
  ::fcntl(fd, F_SETLEASE, F_UNLCK);
  return false;
}

}  // namespace

Nameless describe_nameless(const std::string& link, std::int64_t born) {
  if (link.empty()) return {"", "shared", born};
  if (!link.starts_with(kMemfdPrefix)) return {parent_of(link), "removed", born};
  return {"", link.substr(kMemfdPrefix.size(), link.rfind(kDeletedSuffix) - kMemfdPrefix.size()), born};
}

std::int64_t birth_of(int fd) {
  struct statx status {};
  if (::statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) != 0 || (status.stx_mask & STATX_BTIME) == 0)
    return 0;
  return status.stx_btime.tv_sec * 1'000'000'000 + status.stx_btime.tv_nsec;
}

void count_copy(const State& state, Saved& saved, std::uint64_t size, const std::string& what) {
  saved.bytes_copied += size;
  if (saved.bytes_copied <= state.settings.files_limit) return;
  base::fail(
      "{} must be copied into the checkpoint, and its {} bytes do not fit into CKPT_FILES_LIMIT ({} bytes "
      "a rank); raise that",
      what, size, state.settings.files_limit);
}

void save_nameless(const State& state, Saved& saved, int fd, const Status& status) {
  if (saved.nameless.contains(id_of(status))) return;
  const std::string link = link_target(proc_path(fd));
  Nameless file = describe_nameless(link, birth_of(fd));
  file.size = size_of(status);
  file.mode = status.st_mode & ACCESSPERMS;
  file.is_whole = true;
  file.is_linkable =
      name_of(link) == fmt::format("#{}{}", status.st_ino, kDeletedSuffix) && !is_open_elsewhere(fd);
  const base::ScopedFd reader(::open(proc_path(fd).c_str(), O_RDONLY | O_CLOEXEC));
  if (!reader) base::fail_errno("cannot read {}, which is open as descriptor {}", link, fd);
  for (const Extent& extent : data_extents(reader.get(), file.size)) {
    count_copy(state, saved, extent.size, "the open file " + link);
    Piece& piece = file.pieces.emplace_back(Piece{extent.offset, std::string(extent.size, '\0')});
    if (!store::read_at(reader.get(), std::as_writable_bytes(std::span(piece.bytes)), piece.offset)) {
      base::fail_errno("cannot read {}, which is open as descriptor {}", link, fd);
    }
  }
  saved.nameless.emplace(id_of(status), std::move(file));
}

void write_piece(int fd, std::uint64_t offset, std::string_view bytes, const std::string& path) {
  if (::lseek(fd, static_cast<off_t>(offset), SEEK_SET) < 0) base::fail_errno("cannot write to {}", path);
  store::write_to(fd, std::as_bytes(std::span(bytes)), path);
}

void fail_to_reopen(const std::string& path) {
  base::fail(
      "cannot open {}, which the job had in use at the checkpoint: {}. Put it back, or if its directory "
      "has moved set CKPT_PATH_MAP=old=new",
      path, base::errno_text(errno));
}

base::ScopedFd NamelessFiles::create(FileId id, const Nameless& file) {
  const std::string directory = moved_path(state_.settings.path_map, file.directory);
  if (file.is_linkable) {
    base::ScopedFd made(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (made) return made;
  }
  if (!directory.empty()) {
    const std::string path =
        fmt::format("{}/.ckptpmpi-{}-{}-{}", directory, saved_.checkpoint, id.inode, file.born);
    base::ScopedFd made(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
    const std::optional<Status> status = made ? status_of(made.get()) : std::nullopt;
    if (status && status->st_uid == ::geteuid()) {
      state_.meeting_files.push_back(path);
      return made;
    }
  }
  // Also for a file whose directory is gone, as a batch system's scratch directory is.
  base::ScopedFd made(::memfd_create(file.name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!made) base::fail_errno("cannot make a file in memory");
  return made;
}

int NamelessFiles::descriptor(FileId id) {
  base::ScopedFd& made = made_[id];
  if (made) return made.get();
  const Nameless& file = saved_.nameless.at(id);
  made = create(id, file);
  const std::string path = link_target(proc_path(made.get()));
  for (const Piece& piece : file.pieces) write_piece(made.get(), piece.offset, piece.bytes, path);
  // Another rank may know more of the file than this one, so it must never shrink.
  const std::optional<Status> status = status_of(made.get());
  if (status && size_of(*status) < file.size) {
    if (const int error = ::posix_fallocate(made.get(), static_cast<off_t>(file.size - 1), 1); error != 0) {
      base::fail("cannot write to {}: {}", path, base::errno_text(error));
    }
  }
  ::fchmod(made.get(), file.mode | S_IRUSR | S_IWUSR);
  return made.get();
}

}  // namespace process::files

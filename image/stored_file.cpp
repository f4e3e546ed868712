#include "image/stored_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/paths.hpp"
#include "base/scope_exit.hpp"
#include "image/file_contents.hpp"
#include "image/used_files.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace image {
namespace {

using base::status_of;
using store::Trait;

constexpr std::uint64_t kComparedPiece = std::uint64_t{256} << 10;

bool is_all_zeros(int fd, store::Span whole) {
  std::vector<std::byte> piece;
  for (const store::Span& span : store::data_spans(fd, whole)) {
    for (std::uint64_t done = 0; done < span.size; done += piece.size()) {
      piece.resize(std::min(kComparedPiece, span.size - done));
      if (!store::read_at(fd, piece, span.offset + done)) return false;
      if (std::ranges::any_of(piece, [](std::byte each) { return each != std::byte{0}; })) return false;
    }
  }
  return true;
}

timespec as_timespec(std::int64_t nanoseconds) {
  return {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

}  // namespace

void set_mode_and_times(const store::UsedFile& file, const std::string& path) {
  if (!S_ISLNK(file.mode)) ::chmod(path.c_str(), file.mode & ALLPERMS);
  const std::array<timespec, 2> times{as_timespec(file.accessed), as_timespec(file.modified)};
  ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

void StoredFile::read(const Sink& sink) const {
  std::uint64_t place = file_.place;
  for (store::Span span : file_.data) {
    reader_.read(kCarriedStream, place, span.size, [&](std::span<const std::byte> bytes) {
      sink(span.offset, bytes);
      span.offset += bytes.size();
    });
    place += span.size;
  }
}

void StoredFile::check() const {
  read([](std::uint64_t, std::span<const std::byte>) {});
}

bool StoredFile::has_contents_of(int fd) const {
  std::uint64_t end = 0;
  bool is_same = true;
  std::vector<std::byte> there;
  read([&](std::uint64_t offset, std::span<const std::byte> bytes) {
    there.resize(bytes.size());
    is_same = is_same && is_all_zeros(fd, {end, offset - end}) && store::read_at(fd, there, offset) &&
              std::ranges::equal(there, bytes);
    end = offset + bytes.size();
  });
  return is_same && is_all_zeros(fd, {end, file_.size - end});
}

bool StoredFile::is_at(const std::string& path) const {
  const auto now = status_of(path);
  if (!now || (now->st_mode & S_IFMT) != (file_.mode & S_IFMT)) return false;
  if (!S_ISREG(file_.mode)) return !S_ISLNK(file_.mode) || base::link_target(path) == target_;
  // Writing through a mapping need not change a file's times.
  if (file_.is_untouched(*now) && now->st_ino == file_.inode && !file_.is(Trait::MappedToWrite)) return true;
  const std::uint64_t size = base::size_of(*now);
  const bool may_be_longer =
      file_.is(Trait::Appended) && !file_.is(Trait::Private) && now->st_ino == file_.inode;
  if (size < file_.size || (size > file_.size && !may_be_longer)) return false;
  // Another job's rollback may have changed the lines of a common table. A second name is made anew in any
  // case.
  if (may_be_longer && !file_.is(Trait::Made)) return true;
  const base::ScopedFd fd = open_to_read(path);
  return fd && (!target_.empty() || has_contents_of(fd.get()));
}

void StoredFile::make(const std::string& path) const {
  int result = 0;
  if (S_ISLNK(file_.mode)) {
    result = ::symlink(target_.c_str(), path.c_str());
  } else if (!S_ISREG(file_.mode)) {
    result = ::mknod(path.c_str(), file_.mode, 0);
  } else if (!target_.empty()) {
    result = ::link(target_.c_str(), path.c_str());
  } else {
    const base::ScopedFd made = store::create_private_file(path);
    read([&](std::uint64_t offset, std::span<const std::byte> bytes) {
      ::lseek(made.get(), static_cast<off_t>(offset), SEEK_SET);
      store::write_to(made.get(), bytes, path);
    });
    result = ::ftruncate(made.get(), static_cast<off_t>(file_.size));
  }
  if (result != 0) base::fail_errno("cannot create {}", path);
}

void StoredFile::put_at(const std::string& path, journal::SetAside& aside) const {
  const std::string directory = base::parent_of(path);
  if (!status_of(directory)) store::make_private_dir(directory);
  const auto now = status_of(path);
  if (now && !file_.is_output()) return;
  const bool is_right = now && is_at(path);
  if (now && !is_right && (!file_.is(Trait::Private) || S_ISDIR(now->st_mode))) {
    try {
      aside.move(path);
    } catch (const base::Error&) {
      // Another rank of this host may carry the same file, and have been quicker.
      if (status_of(path) && !is_at(path)) throw;
    }
  }
  if (S_ISDIR(file_.mode)) {
    if (store::mkdir_private(path.c_str()) != 0 && errno != EEXIST)
      base::fail_errno("cannot create {}", path);
    ::chmod(path.c_str(), (file_.mode & ALLPERMS) | S_IRWXU);
    return;
  }
  const bool is_second_name = S_ISREG(file_.mode) && !target_.empty();
  if (is_right && !is_second_name) {
    if (base::size_of(*now) == file_.size && !file_.is_untouched(*now)) set_mode_and_times(file_, path);
    return;
  }
  const std::string draft = fmt::format("{}/.ckptpmpi-{:016x}", directory, store::random_id());
  const base::ScopeExit discard([&] { ::unlink(draft.c_str()); });
  make(draft);
  set_mode_and_times(file_, draft);
  const int result =
      file_.is_output() ? ::rename(draft.c_str(), path.c_str()) : ::link(draft.c_str(), path.c_str());
  if (result != 0 && errno != EEXIST) base::fail_errno("cannot create {}", path);
}

}  // namespace image

// A job that runs on may change its carried files before the image writer has read them. So they are copied
// at the cut, into one file without a name beside the largest of them. The kernel does the copying, and
// shares the blocks where the file system can.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "files/files.hpp"
#include "files/state.hpp"

namespace files {
namespace {

constexpr std::uint64_t kMostCopiedInMemory = std::uint64_t{32} << 20;
constexpr std::uint64_t kCopyAlignment = 4096;  // only whole blocks can be shared

// Closing any descriptor of a file drops the process's fcntl locks on it, so the application's own is used.
std::map<std::string, int> locked_files(const Saved& saved) {
  std::map<std::string, int> locked;
  for (const Descriptor& descriptor : saved.descriptors) {
    const Description& description = saved.descriptions[descriptor.description];
    const auto* named = std::get_if<NamedFile>(&description.kind);
    if (named != nullptr && !description.locks.empty()) locked[named->path] = descriptor.number;
  }
  return locked;
}

// A full disk would harm the job, so half of the room is left to it.
base::ScopedFd make_room_for_copies(const std::string& directory, std::uint64_t size, std::uint64_t length) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || length > limit.rlim_cur) base::fail("'ulimit -f' is too low");
  struct statvfs disk {};
  if (size > kMostCopiedInMemory && (is_in_memory(directory) || ::statvfs(directory.c_str(), &disk) != 0 ||
                                     disk.f_bavail * disk.f_frsize / 2 < size)) {
    base::fail("{} has too little room", directory);
  }
  base::ScopedFd made(size <= kMostCopiedInMemory
                          ? ::memfd_create("ckpt-files", MFD_CLOEXEC)
                          : ::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!made || ::fchmod(made.get(), S_IRUSR | S_IWUSR) != 0 ||
      ::ftruncate(made.get(), static_cast<off_t>(length)) != 0)
    base::fail_errno("cannot make a file in {}", directory);
  return made;
}

void copy_contents(int from, const store::UsedFile& file, int to) {
  const off_t position = ::lseek(from, 0, SEEK_CUR);
  const std::vector<store::Span> spans = store::data_spans(from, {0, file.size});
  ::lseek(from, position, SEEK_SET);
  const bool is_same_disk = base::status_of(from).value_or(base::Status{}).st_dev ==
                            base::status_of(to).value_or(base::Status{}).st_dev;
  for (const store::Span& span : spans) {
    auto offset = static_cast<off_t>(span.offset);
    ::lseek(to, static_cast<off_t>(file.place + span.offset), SEEK_SET);
    for (std::uint64_t left = span.size; left > 0;) {
      const ssize_t copied =
          TEMP_FAILURE_RETRY(is_same_disk ? ::copy_file_range(from, &offset, to, nullptr, left, 0)
                                          : ::sendfile(to, from, &offset, left));
      if (copied <= 0) base::fail_errno("cannot copy {}", file.path);
      left -= static_cast<std::uint64_t>(copied);
    }
  }
}

base::ScopedFd copy_files(const std::vector<store::UsedFile*>& files, const Saved& saved) {
  std::uint64_t size = 0;
  std::uint64_t length = 0;
  for (store::UsedFile* file : files) {
    file->place = length;
    length += (file->size + kCopyAlignment - 1) / kCopyAlignment * kCopyAlignment;
    size += static_cast<std::uint64_t>(base::status_of(file->path).value_or(base::Status{}).st_blocks) *
            S_BLKSIZE;
  }
  const store::UsedFile* largest = std::ranges::max(files, {}, &store::UsedFile::size);
  base::ScopedFd copies = make_room_for_copies(base::parent_of(largest->path), size, length);
  const std::map<std::string, int> locked = locked_files(saved);
  for (const store::UsedFile* file : files) {
    const auto own = locked.find(file->path);
    const base::ScopedFd opened(own != locked.end() ? -1 : ::open(file->path.c_str(), O_RDONLY | O_CLOEXEC));
    if (own == locked.end() && !opened) base::fail_errno("cannot read {}", file->path);
    copy_contents(opened ? opened.get() : own->second, *file, copies.get());
  }
  return copies;
}

}  // namespace

bool copy_carried_files(const Saved& saved, base::Records& records) {
  const Locked state;
  try {
    store::FileUse use = store::file_use_in(records).value_or(store::FileUse{});
    std::vector<store::UsedFile*> files;
    for (store::UsedFile& file : use.files) {
      if (file.has_contents()) files.push_back(&file);
    }
    if (files.empty()) return true;
    drop_carried_copies(state->attempts.copies_checkpoint);
    base::ScopedFd copies = copy_files(files, saved);
    use.copies = fmt::format("/proc/{}/fd/{}", state_pid(), copies.get());
    state->attempts.copies_checkpoint = saved.checkpoint;
    state->attempts.copies_descriptor = copies.release();
    store::put_file_use(records, use);
    return true;
  } catch (const std::exception& error) {
    base::debug("rank {} cannot copy its local files aside: {}", saved.rank, error.what());
    return false;
  }
}

void drop_carried_copies(std::uint64_t checkpoint) {
  Attempts& attempts = unlocked_attempts();
  if (attempts.copies_checkpoint == checkpoint)
    base::ScopedFd(attempts.copies_descriptor.exchange(-1)).reset();
}

void forget_carried_copies() { unlocked_attempts().copies_descriptor = -1; }

}  // namespace files

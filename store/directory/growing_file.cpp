#include "store/directory/growing_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

#include "base/error.hpp"
#include "base/quiet_thread.hpp"
#include "store/disk.hpp"
#include "store/file_use.hpp"
#include "store/outage.hpp"

namespace store {
namespace {

constexpr std::uint64_t kWriteUnit = std::uint64_t{1} << 20;
constexpr std::uint64_t kRingSize = 4 * kWriteUnit;
constexpr long kXfsMagic = 0x58465342;
// A pack is dated back by more than any file system's clock tick, so that the next write to it shows.
constexpr std::time_t kSecondsBack = 2;

bool gains_by_direct_writes(int fd) {
  struct statfs system {};
  return ::fstatfs(fd, &system) == 0 && (system.f_type == EXT4_SUPER_MAGIC || system.f_type == kXfsMagic);
}

}  // namespace

// A block that begins near the end runs over, and is then copied to the start.
struct GrowingFile::Ring {
  alignas(kChunkSize) std::array<std::byte, kRingSize + kBlockSize> bytes;
};

GrowingFile::GrowingFile(std::string path)
    : path_(std::move(path)),
      file_(create_private_file(path_)),
      ring_(std::make_unique_for_overwrite<Ring>()) {}

GrowingFile::~GrowingFile() { stop(); }

std::span<std::byte, kBlockSize> GrowingFile::room() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !failure_.empty() || size_ + kBlockSize - written_ <= kRingSize; });
  throw_if_failed();
  return std::span(ring_->bytes).subspan(size_ % kRingSize).first<kBlockSize>();
}

void GrowingFile::grow(std::size_t bytes) {
  if (const std::uint64_t end = size_ % kRingSize + bytes; end > kRingSize)
    std::memcpy(ring_->bytes.data(), &ring_->bytes[kRingSize], end - kRingSize);
  size_ += bytes;
  const std::uint64_t whole = size_ - size_ % kWriteUnit;
  if (whole == offered_) return;
  {
    const std::lock_guard lock(mutex_);
    offered_ = whole;
  }
  changed_.notify_all();
  if (!thread_.joinable()) thread_ = base::quiet_thread([this] { run(); });
}

void GrowingFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kBlockSize);
    std::memcpy(room().data(), bytes.data(), size);
    grow(size);
    bytes = bytes.subspan(size);
  }
}

void GrowingFile::set_direct(bool wanted) {
  is_direct_ = ::fcntl(file_.get(), F_SETFL, wanted ? O_DIRECT : 0) == 0 && wanted;
}

// Returns errno, or 0.
int GrowingFile::write_out(std::uint64_t start, std::uint64_t end) {
  while (start < end) {
    const std::uint64_t place = start % kRingSize;
    const ssize_t done =
        TEMP_FAILURE_RETRY(::pwrite(file_.get(), &ring_->bytes[place],
                                    std::min(end - start, kRingSize - place), static_cast<off_t>(start)));
    if (done > 0) {
      start += static_cast<std::uint64_t>(done);
    } else if (done < 0 && errno == EINVAL && is_direct_) {
      set_direct(false);
    } else {
      return done < 0 ? errno : ENOSPC;
    }
  }
  return 0;
}

void GrowingFile::run() {
  if (gains_by_direct_writes(file_.get())) set_direct(true);
  if (spares_cache_ && !is_direct_) syncer_.spare_cache();
  std::unique_lock lock(mutex_);
  while (failure_.empty()) {
    changed_.wait(lock, [this] { return stopping_ || offered_ > written_; });
    if (stopping_) return;
    const std::uint64_t end = std::min(offered_, written_ + kRingSize / 2);
    lock.unlock();
    std::string failure;
    try {
      if (const int error = write_out(written_, end); error != 0)
        base::fail("cannot write {}: {}", path_, base::errno_text(error));
      syncer_.grown_to(end);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    lock.lock();
    written_ = end;
    failure_ = std::move(failure);
    changed_.notify_all();
  }
}

void GrowingFile::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void GrowingFile::throw_if_failed() const {
  if (!failure_.empty()) throw base::Error(failure_);
}

Seal GrowingFile::finish() {
  stop();
  throw_if_failed();
  int error = write_out(written_, offered_);
  if (is_direct_) set_direct(false);
  if (error == 0) error = write_out(offered_, size_);
  if (error != 0) base::fail("cannot write {}: {}", path_, base::errno_text(error));
  syncer_.finish();
  std::array<timespec, 2> times{timespec{0, UTIME_OMIT}};
  ::clock_gettime(CLOCK_REALTIME, &times[1]);
  times[1].tv_sec -= kSecondsBack;
  ::futimens(file_.get(), times.data());
  return seal_of(file_.get(), path_);
}

Seal seal_of(int fd, const std::string& path) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) fail_to_read(path);
  return {status.st_ino, nanoseconds(status.st_mtim)};
}

}  // namespace store

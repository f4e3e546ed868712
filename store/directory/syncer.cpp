#include "store/directory/syncer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/quiet_thread.hpp"
#include "store/disk.hpp"

namespace store {
namespace {

constexpr std::uint64_t kWriteBehind = std::uint64_t{4} << 20;
constexpr std::uint64_t kLeastPerSync = std::uint64_t{32} << 20;
constexpr std::uint64_t kMostInCache = std::uint64_t{128} << 20;

}  // namespace

// Whole units only: writing to a page that is on its way to the disk would wait for it.
void Syncer::grown_to(std::uint64_t size) {
  const std::uint64_t end = size - size % kWriteBehind;
  if (end <= submitted_) return;
  ::sync_file_range(fd_, static_cast<off_t>(submitted_), static_cast<off_t>(end - submitted_),
                    SYNC_FILE_RANGE_WRITE);
  std::unique_lock lock(mutex_);
  submitted_ = end;
  if (!thread_.joinable() && end >= kLeastPerSync) thread_ = base::quiet_thread([this] { run(); });
  changed_.notify_all();
  changed_.wait(lock,
                [this] { return !spares_cache_ || error_ != 0 || submitted_ - durable_ <= kMostInCache; });
  throw_if_failed();
}

void Syncer::run() {
  std::unique_lock lock(mutex_);
  while (error_ == 0) {
    changed_.wait(lock, [this] { return stopping_ || submitted_ - durable_ >= kLeastPerSync; });
    if (stopping_) return;
    const std::uint64_t end = submitted_;
    lock.unlock();
    const int error = ::fdatasync(fd_) == 0 ? 0 : errno;
    if (spares_cache_)
      ::posix_fadvise(fd_, static_cast<off_t>(durable_), static_cast<off_t>(end - durable_),
                      POSIX_FADV_DONTNEED);
    lock.lock();
    durable_ = end;
    error_ = error;
    changed_.notify_all();
  }
}

void Syncer::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Syncer::throw_if_failed() const {
  if (error_ != 0) base::fail("cannot write {}: {}", path_, base::errno_text(error_));
}

void Syncer::finish() {
  stop();
  throw_if_failed();
  sync_file(fd_, path_);
}

}  // namespace store

#include "process/threads/held_locks.hpp"

#include <algorithm>
#include <span>

#include "platform/glibc/locks.hpp"
#include "process/threads/thread.hpp"

namespace process {

HeldLocks::Entry* HeldLocks::find(const void* lock) {
  for (std::size_t i = count_; i-- > 0;) {
    if (entries_[i].lock == lock) return &entries_[i];
  }
  return nullptr;
}

void HeldLocks::add(Entry entry) {
  if (Entry* listed = find(entry.lock)) {
    ++listed->depth;
    return;
  }
  if (count_ == kCapacity && unlisted_ == 0) drop_abandoned();
  if (count_ == kCapacity) {
    ++unlisted_;
  } else {
    entries_[count_++] = entry;
  }
}

void HeldLocks::remove(const void* lock) {
  Entry* listed = find(lock);
  if (listed == nullptr) {
    if (unlisted_ > 0) --unlisted_;
  } else if (--listed->depth == 0) {
    *listed = entries_[--count_];
  }
}

void HeldLocks::drop_abandoned() {
  const pid_t tid = kernel_tid();
  const auto* kept = std::remove_if(entries_.begin(), entries_.begin() + count_, [tid](const Entry& entry) {
    return entry.is_rwlock ? !platform::glibc::is_held_by(static_cast<pthread_rwlock_t*>(entry.lock), tid)
                           : !platform::glibc::is_held_by(static_cast<pthread_mutex_t*>(entry.lock), tid);
  });
  count_ = static_cast<std::size_t>(kept - entries_.begin());
}

void HeldLocks::change_owner(pid_t before, pid_t now) const {
  for (const Entry& entry : std::span(entries_.data(), count_)) {
    if (entry.is_rwlock) {
      platform::glibc::change_owner(static_cast<pthread_rwlock_t*>(entry.lock), before, now);
    } else {
      platform::glibc::change_owner(static_cast<pthread_mutex_t*>(entry.lock), before, now);
    }
  }
}

}  // namespace process

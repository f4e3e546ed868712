#include "process/threads/held_locks.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <span>

#include "platform/arch.hpp"
#include "process/threads/thread.hpp"

namespace process {
namespace {

// A program may free a lock that it still holds, so its memory may be gone. The kernel compares without
// faulting.
bool holds_value(const int* word, int value) {
  return arch::system_call(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, value) >= 0;
}

bool is_readable(const int* word) {
  return arch::system_call(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) != -EFAULT;
}

}  // namespace

void change_owner(pthread_mutex_t* mutex, pid_t before, pid_t now) {
  constexpr int kRobustOrInheriting = 16 | 32;
  auto& data = mutex->__data;
  if (!is_readable(&data.__lock) || !is_readable(&data.__kind)) return;
  if (data.__owner == before) data.__owner = now;
  if ((data.__kind & kRobustOrInheriting) == 0) return;
  std::atomic_ref<int> word(data.__lock);
  for (int value = word; (value & FUTEX_TID_MASK) == before;) {
    if (word.compare_exchange_weak(value, (value & ~FUTEX_TID_MASK) | now)) break;
  }
}

void change_owner(pthread_rwlock_t* lock, pid_t before, pid_t now) {
  if (holds_value(&lock->__data.__cur_writer, before)) lock->__data.__cur_writer = now;
}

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
    return !holds_value(entry.is_rwlock ? &static_cast<pthread_rwlock_t*>(entry.lock)->__data.__cur_writer
                                        : &static_cast<pthread_mutex_t*>(entry.lock)->__data.__owner,
                        tid);
  });
  count_ = static_cast<std::size_t>(kept - entries_.begin());
}

void HeldLocks::change_owner(pid_t before, pid_t now) const {
  for (const Entry& entry : std::span(entries_.data(), count_)) {
    if (entry.is_rwlock) {
      process::change_owner(static_cast<pthread_rwlock_t*>(entry.lock), before, now);
    } else {
      process::change_owner(static_cast<pthread_mutex_t*>(entry.lock), before, now);
    }
  }
}

}  // namespace process

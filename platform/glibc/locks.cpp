#include "platform/glibc/locks.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>

#include "platform/arch.hpp"

namespace platform::glibc {
namespace {

// The kernel compares without faulting.
long compare_in_kernel(const int* word, int value) {
  return arch::system_call(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, value);
}

bool is_readable(const int* word) { return compare_in_kernel(word, 0) != -EFAULT; }

constexpr unsigned kMonotonicFlag = 2;
using ConditionWords = std::array<unsigned, sizeof(pthread_cond_t) / sizeof(unsigned)>;

// Which word has the flags. glibc 2.41 moved it, and distributions carry that change in earlier releases.
[[gnu::cold]] int find_condition_flags() {
  pthread_condattr_t attributes;
  ::pthread_condattr_init(&attributes);
  ::pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_t condition{};
  ::pthread_cond_init(&condition, &attributes);
  const auto words = std::bit_cast<ConditionWords>(condition);
  return static_cast<int>((std::ranges::find(words, kMonotonicFlag) - words.begin()) % std::ssize(words));
}

// Global for the interposer of pthread_cond_timedwait.
constinit std::atomic<int> condition_flags{-1};

}  // namespace

clockid_t clock_of(pthread_cond_t* condition) {
  if (condition_flags.load(std::memory_order_relaxed) < 0) condition_flags = find_condition_flags();
  unsigned& word = reinterpret_cast<unsigned*>(condition)[condition_flags.load(std::memory_order_relaxed)];
  const unsigned flags = std::atomic_ref(word).load(std::memory_order_relaxed);
  return (flags & kMonotonicFlag) != 0 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

bool is_held_by(const pthread_mutex_t* mutex, pid_t thread) {
  return compare_in_kernel(&mutex->__data.__owner, thread) >= 0;
}

bool is_held_by(const pthread_rwlock_t* lock, pid_t thread) {
  return compare_in_kernel(&lock->__data.__cur_writer, thread) >= 0;
}

void change_owner(pthread_mutex_t* mutex, pid_t before, pid_t now) {
  constexpr int kRobustOrInheriting = 16 | 32;  // these have the id in the word that the kernel sees, too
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
  if (is_held_by(lock, before)) lock->__data.__cur_writer = now;
}

}  // namespace platform::glibc

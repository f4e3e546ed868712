// How glibc sets a thread up with the kernel, which a restart has to do again. Async-signal-safe.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <cstdint>

namespace platform::glibc {

// glibc keeps two signals for itself, and lets no program block, await or handle them.
inline constexpr int kTimerSignal = 32;   // wakes the thread that serves timers with SIGEV_THREAD
inline constexpr int kSetuidSignal = 33;  // makes every thread change its ids

// With which pthread_create calls clone.
inline constexpr int kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND |
                                    CLONE_THREAD | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;

// The part of a set that the kernel reads: bit n - 1 stands for signal n. It reaches those two signals too.
inline std::uint64_t& kernel_part(sigset_t& set) { return *reinterpret_cast<std::uint64_t*>(&set); }
inline std::uint64_t kernel_part(const sigset_t& set) { return set.__val[0]; }

// The places in glibc's record of a thread that the kernel has been told of.
struct ThreadRegistration {
  void* thread_pointer = nullptr;
  pid_t* tid_address = nullptr;  // glibc's only copy of the id, which pthread_join waits on
  void* robust_list = nullptr;
  std::size_t robust_list_size = 0;

  static ThreadRegistration of_this_thread();
  // On the same thread in a restored process: tells the kernel again, and glibc the new id.
  void renew() const;
};

// Tells the kernel of this thread's area for restartable sequences. Returns 0, or -errno: -EBUSY if it knows
// that very area already, and -ENOSYS if glibc uses none.
long register_restartable_sequences(int flags = 0);

// This thread's variables of the library with that number. May allocate the first time.
void* thread_local_block(std::size_t module);

}  // namespace platform::glibc

// The insides of glibc's mutexes, read-write locks and condition variables. Async-signal-safe.
//
// Recursive, error-checking, robust and priority mutexes, and write locks, record their owner by the kernel's
// id of the thread.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <ctime>

namespace platform::glibc {

inline bool records_owner(const pthread_mutex_t* mutex) {
  constexpr int kTypeAndProtocol = 127;
  const int kind = mutex->__data.__kind & kTypeAndProtocol;
  return kind != PTHREAD_MUTEX_TIMED_NP && kind != PTHREAD_MUTEX_ADAPTIVE_NP;
}

inline bool has_writer(const pthread_rwlock_t* lock) { return lock->__data.__cur_writer != 0; }

// The clock that it was made with.
clockid_t clock_of(pthread_cond_t* condition);

// A program may free a lock that it still holds, so these four accept one whose memory is gone.
bool is_held_by(const pthread_mutex_t* mutex, pid_t thread);
bool is_held_by(const pthread_rwlock_t* lock, pid_t thread);
// Replaces the owner's id, if it is `before`.
void change_owner(pthread_mutex_t* mutex, pid_t before, pid_t now);
void change_owner(pthread_rwlock_t* lock, pid_t before, pid_t now);

}  // namespace platform::glibc

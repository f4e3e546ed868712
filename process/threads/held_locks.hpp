// Recursive, error-checking, robust and priority mutexes, and write locks, record their owner by thread id,
// and a restart changes the ids. So each thread lists those that it holds, and they are signed again.
//
// Invariant: a lock is listed from before the thread tries to take it until after it has let go.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <array>
#include <cstddef>

namespace process {

class HeldLocks {
 public:
  static constexpr std::size_t kCapacity = 64;

  void add(pthread_mutex_t* mutex) { add(Entry{mutex, false}); }
  void add(pthread_rwlock_t* lock) { add(Entry{lock, true}); }
  void remove(const void* lock);
  // False while the thread holds more than fit here. It cannot be saved then.
  bool complete() const { return unlisted_ == 0; }
  void change_owner(pid_t before, pid_t now) const;

 private:
  struct Entry {
    void* lock = nullptr;
    bool is_rwlock = false;
    unsigned depth = 1;
  };

  void add(Entry entry);
  Entry* find(const void* lock);
  void drop_abandoned();

  std::array<Entry, kCapacity> entries_{};
  std::size_t count_ = 0;
  std::size_t unlisted_ = 0;
};

}  // namespace process

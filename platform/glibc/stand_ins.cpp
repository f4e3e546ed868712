#include "platform/glibc/stand_ins.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>

#include "platform/arch.hpp"
#include "platform/glibc/locks.hpp"
#include "platform/next.hpp"
#include "platform/system_calls.hpp"

namespace platform::glibc {
namespace {

// Before 2.33 a program reaches stat and mknod through these, with the version of the kernel's layout.
constexpr int kStatusLayout = 1;
constexpr int kNodeLayout = 0;
constinit Next<int(int, const char*, struct stat*)> next_xstat{"__xstat"};
constinit Next<int(int, const char*, struct stat*)> next_lxstat{"__lxstat"};
constinit Next<int(int, int, struct stat*)> next_fxstat{"__fxstat"};
constinit Next<int(int, int, const char*, struct stat*, int)> next_fxstatat{"__fxstatat"};
constinit Next<int(int, int, const char*, mode_t, dev_t*)> next_xmknodat{"__xmknodat"};

int old_stat(const char* path, struct stat* status) { return next_xstat(kStatusLayout, path, status); }
int old_lstat(const char* path, struct stat* status) { return next_lxstat(kStatusLayout, path, status); }
int old_fstat(int fd, struct stat* status) { return next_fxstat(kStatusLayout, fd, status); }

int old_fstatat(int directory, const char* path, struct stat* status, int flags) {
  return next_fxstatat(kStatusLayout, directory, path, status, flags);
}

int old_mknodat(int directory, const char* path, mode_t mode, dev_t device) {
  return next_xmknodat(kNodeLayout, directory, path, mode, &device);
}

// Before 2.30 a wait cannot name its clock.
constinit Next<int(pthread_cond_t*, pthread_mutex_t*, const timespec*)> next_cond_wait{
    "pthread_cond_timedwait"};
constinit Next<int(pthread_mutex_t*, const timespec*)> next_mutex_lock{"pthread_mutex_timedlock"};
constinit Next<int(pthread_rwlock_t*, const timespec*)> next_read_lock{"pthread_rwlock_timedrdlock"};
constinit Next<int(pthread_rwlock_t*, const timespec*)> next_write_lock{"pthread_rwlock_timedwrlock"};
constinit Next<int(pthread_t, void**, const timespec*)> next_join{"pthread_timedjoin_np"};
constinit Next<int(sem_t*, const timespec*)> next_sem_wait{"sem_timedwait"};

std::chrono::nanoseconds span_of(const timespec& time) {
  constexpr time_t kCentury = time_t{100} * 365 * 24 * 3600;
  return std::chrono::seconds(std::clamp(time.tv_sec, -kCentury, kCentury)) +
         std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::nanoseconds kernel_time(clockid_t clock) {
  timespec now{};
  arch::system_call(SYS_clock_gettime, clock, &now);
  return span_of(now);
}

constexpr int kNotYet = -1;

// `wait` takes a deadline by the clock `own`, and returns an error number. That clock may reach it first.
template <class Wait>
int wait_once_by(clockid_t own, clockid_t clock, const timespec* deadline, Wait wait) {
  constexpr long kSecond = std::nano::den;
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return EINVAL;
  if (clock == own || deadline == nullptr || deadline->tv_nsec < 0 || deadline->tv_nsec >= kSecond)
    return wait(deadline);
  const auto left = [=] { return std::max(span_of(*deadline) - kernel_time(clock), {}); };
  const long end = (left() + kernel_time(own)).count();
  const timespec converted{end / kSecond, end % kSecond};
  const int error = wait(&converted);
  return error == ETIMEDOUT && left().count() > 0 ? kNotYet : error;
}

template <class Wait>
int wait_by_time_of_day(clockid_t clock, const timespec* deadline, Wait wait) {
  int error = kNotYet;
  while (error == kNotYet) error = wait_once_by(CLOCK_REALTIME, clock, deadline, wait);
  return error;
}

// To wait again might miss a signal, and to wake for nothing is allowed.
int old_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                       const timespec* deadline) {
  const int error = wait_once_by(clock_of(condition), clock, deadline,
                                 [=](const timespec* end) { return next_cond_wait(condition, mutex, end); });
  return error == kNotYet ? 0 : error;
}

template <auto& Take, class Lock>
int old_clocklock(Lock* lock, clockid_t clock, const timespec* deadline) {
  return wait_by_time_of_day(clock, deadline, [=](const timespec* end) { return Take(lock, end); });
}

int old_clockjoin(pthread_t thread, void** result, clockid_t clock, const timespec* deadline) {
  return wait_by_time_of_day(clock, deadline,
                             [=](const timespec* end) { return next_join(thread, result, end); });
}

int old_sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  const int error = wait_by_time_of_day(
      clock, deadline, [=](const timespec* end) { return next_sem_wait(semaphore, end) == 0 ? 0 : errno; });
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

// Before 2.35 and 2.34 these system calls have no function. A thread that waits can be parked only in libc.
constinit Next<long(long, ...)> next_system_call{"syscall"};

int old_epoll_pwait2(int fd, void* events, int most, const timespec* timeout, const sigset_t* mask) {
  return static_cast<int>(
      next_system_call(SYS_epoll_pwait2, fd, events, most, timeout, mask, sizeof(std::uint64_t)));
}

int old_execveat(int directory, const char* path, char* const* arguments, char* const* environment,
                 int flags) {
  return static_cast<int>(next_system_call(SYS_execveat, directory, path, arguments, environment, flags));
}

template <class Function>
void* untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

void* stand_in_for(std::string_view name) {
  if (name == "stat") return untyped(old_stat);
  if (name == "lstat") return untyped(old_lstat);
  if (name == "fstat") return untyped(old_fstat);
  if (name == "fstatat") return untyped(old_fstatat);
  if (name == "mknodat") return untyped(old_mknodat);
  if (name == "pthread_cond_clockwait") return untyped(old_cond_clockwait);
  if (name == "pthread_mutex_clocklock") return untyped(old_clocklock<next_mutex_lock, pthread_mutex_t>);
  if (name == "pthread_rwlock_clockrdlock") return untyped(old_clocklock<next_read_lock, pthread_rwlock_t>);
  if (name == "pthread_rwlock_clockwrlock") return untyped(old_clocklock<next_write_lock, pthread_rwlock_t>);
  if (name == "pthread_clockjoin_np") return untyped(old_clockjoin);
  if (name == "sem_clockwait") return untyped(old_sem_clockwait);
  if (name == "epoll_pwait2") return untyped(old_epoll_pwait2);
  return name == "execveat" ? untyped(old_execveat) : nullptr;
}

}  // namespace platform::glibc

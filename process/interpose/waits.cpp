// Interposers that keep sleeps and waits from ending early.
//
// Any handled signal breaks these calls off with EINTR, whatever SA_RESTART says. If the signal was ours, the
// call is made again for the time that is left. Deadlines are translated for the clocks' offset (clocks.hpp).
#undef _FORTIFY_SOURCE  // its inline versions of these functions are in the way

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "platform/glibc/locks.hpp"
#include "process/continuity/clocks.hpp"
#include "process/continuity/identity.hpp"
#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"
#include "process/threads/signals.hpp"
#include "process/threads/thread.hpp"

namespace {

using process::Countdown;
using process::InterruptionWatch;
using process::KernelDeadline;
using process::Nanoseconds;
using process::undisturbed;
using process::undisturbed_for;
using std::chrono::microseconds;
using std::chrono::milliseconds;

template <class Call>
int undisturbed_for_milliseconds(int timeout, Call call) {
  if (timeout <= 0) return undisturbed([&] { return call(timeout); });
  const timespec span = process::to_timespec(milliseconds(timeout));
  return undisturbed_for(&span, [&](const timespec* left) {
    return call(static_cast<int>(std::chrono::ceil<milliseconds>(process::to_duration(*left)).count()));
  });
}

int sleep_until(clockid_t clock, const timespec* deadline) {
  while (true) {
    const KernelDeadline end(clock, deadline);
    const InterruptionWatch watch;
    const int error = CKPT_NEXT(clock_nanosleep)(clock, TIMER_ABSTIME, end.get(), nullptr);
    if (error != EINTR || !watch.only_by_us()) return error;
  }
}

int sleep_for(clockid_t clock, const timespec* span, timespec* remaining) {
  const bool by_wall_time = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME;
  Countdown countdown(span);
  timespec unslept{};
  for (const timespec* left = countdown.left();; left = by_wall_time ? countdown.left() : &unslept) {
    const InterruptionWatch watch;
    const int error = CKPT_NEXT(clock_nanosleep)(clock, 0, left, &unslept);
    if (error == EINTR && watch.only_by_us()) continue;
    if (error == EINTR && remaining != nullptr) *remaining = unslept;
    return error;
  }
}

void require_array_size(nfds_t count, std::size_t bytes) {
  if (bytes / sizeof(pollfd) < count) std::abort();
}

}  // namespace

CKPT_EXPORT int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* remaining) {
  return (flags & TIMER_ABSTIME) != 0 ? sleep_until(clock, time) : sleep_for(clock, time, remaining);
}

CKPT_EXPORT int nanosleep(const timespec* span, timespec* remaining) {
  const int error = sleep_for(CLOCK_REALTIME, span, remaining);
  if (error == 0) return 0;
  errno = error;
  return -1;
}

CKPT_EXPORT int usleep(useconds_t span) {
  const timespec time = process::to_timespec(microseconds(span));
  return nanosleep(&time, nullptr);
}

CKPT_EXPORT unsigned sleep(unsigned seconds) {
  const timespec span{seconds, 0};
  timespec remaining{};
  return nanosleep(&span, &remaining) == 0 ? 0 : static_cast<unsigned>(remaining.tv_sec);
}

CKPT_EXPORT int thrd_sleep(const timespec* span, timespec* remaining) {
  const int error = sleep_for(CLOCK_REALTIME, span, remaining);
  if (error == 0) return 0;
  return error == EINTR ? -1 : -2;
}

CKPT_EXPORT int poll(pollfd* fds, nfds_t count, int timeout) {
  return undisturbed_for_milliseconds(timeout, [=](int left) { return CKPT_NEXT(poll)(fds, count, left); });
}

CKPT_EXPORT int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  return undisturbed_for(timeout,
                         [=](const timespec* left) { return CKPT_NEXT(ppoll)(fds, count, left, mask); });
}

// What _FORTIFY_SOURCE makes of the two above.
CKPT_EXPORT int __poll_chk(pollfd* fds, nfds_t count, int timeout, std::size_t bytes) {
  require_array_size(count, bytes);
  return poll(fds, count, timeout);
}

CKPT_EXPORT int __ppoll_chk(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask,
                            std::size_t bytes) {
  require_array_size(count, bytes);
  return ppoll(fds, count, timeout, mask);
}

// Linux leaves the sets alone on EINTR, and writes the time that is left into the timeout.
CKPT_EXPORT int select(int count, fd_set* readable, fd_set* writable, fd_set* exceptional, timeval* timeout) {
  return undisturbed([=] { return CKPT_NEXT(select)(count, readable, writable, exceptional, timeout); });
}

CKPT_EXPORT int pselect(int count, fd_set* readable, fd_set* writable, fd_set* exceptional,
                        const timespec* timeout, const sigset_t* mask) {
  return undisturbed_for(timeout, [=](const timespec* left) {
    return CKPT_NEXT(pselect)(count, readable, writable, exceptional, left, mask);
  });
}

CKPT_EXPORT int epoll_wait(int fd, epoll_event* events, int most, int timeout) {
  return undisturbed_for_milliseconds(
      timeout, [=](int left) { return CKPT_NEXT(epoll_wait)(fd, events, most, left); });
}

CKPT_EXPORT int epoll_pwait(int fd, epoll_event* events, int most, int timeout, const sigset_t* mask) {
  return undisturbed_for_milliseconds(
      timeout, [=](int left) { return CKPT_NEXT(epoll_pwait)(fd, events, most, left, mask); });
}

CKPT_EXPORT int epoll_pwait2(int fd, epoll_event* events, int most, const timespec* timeout,
                             const sigset_t* mask) {
  return undisturbed_for(
      timeout, [=](const timespec* left) { return CKPT_NEXT(epoll_pwait2)(fd, events, most, left, mask); });
}

CKPT_EXPORT int pause() {
  return undisturbed([] { return CKPT_NEXT(pause)(); });
}

CKPT_EXPORT int sigsuspend(const sigset_t* mask) {
  return undisturbed([=] { return CKPT_NEXT(sigsuspend)(mask); });
}

CKPT_EXPORT int sigtimedwait(const sigset_t* signals, siginfo_t* info, const timespec* timeout) {
  Countdown countdown(timeout);
  while (true) {
    siginfo_t taken{};
    const int signal =
        undisturbed([&] { return CKPT_NEXT(sigtimedwait)(signals, &taken, countdown.left()); });
    if (signal > 0 && process::take_as_trigger(taken)) continue;
    if (process::names_a_process(taken)) taken.si_pid = process::to_application_pid(taken.si_pid);
    if (signal > 0 && info != nullptr) *info = taken;
    return signal;
  }
}

CKPT_EXPORT int sigwait(const sigset_t* signals, int* signal) {
  while (true) {
    const int taken = sigtimedwait(signals, nullptr, nullptr);
    if (taken < 0 && errno == EINTR) continue;
    if (taken < 0) return errno;
    *signal = taken;
    return 0;
  }
}

CKPT_EXPORT int sigwaitinfo(const sigset_t* signals, siginfo_t* info) {
  return sigtimedwait(signals, info, nullptr);
}

CKPT_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return undisturbed([=] { return CKPT_NEXT(sem_timedwait)(semaphore, deadline); });
}

CKPT_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  const KernelDeadline end(clock, deadline);
  return undisturbed([&] { return CKPT_NEXT(sem_clockwait)(semaphore, clock, end.get()); });
}

// glibc goes round by itself in those below.
CKPT_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                       const timespec* deadline) {
  const KernelDeadline end(clock, deadline);
  return CKPT_NEXT(pthread_cond_clockwait)(condition, mutex, clock, end.get());
}

CKPT_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                       const timespec* deadline) {
  const KernelDeadline end(platform::glibc::clock_of(condition), deadline);
  return CKPT_NEXT(pthread_cond_timedwait)(condition, mutex, end.get());
}

CKPT_EXPORT int pthread_rwlock_clockrdlock(pthread_rwlock_t* lock, clockid_t clock,
                                           const timespec* deadline) noexcept {
  const KernelDeadline end(clock, deadline);
  return CKPT_NEXT(pthread_rwlock_clockrdlock)(lock, clock, end.get());
}

CKPT_EXPORT int pthread_clockjoin_np(pthread_t thread, void** result, clockid_t clock,
                                     const timespec* deadline) {
  const KernelDeadline end(clock, deadline);
  return CKPT_NEXT(pthread_clockjoin_np)(thread, result, clock, end.get());
}

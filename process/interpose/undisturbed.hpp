// Makes a call again that a signal of ours has broken off. Async-signal-safe.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <span>
#include <utility>

#include "process/continuity/clocks.hpp"

namespace process {

// For a call that fails with -1 and errno.
template <class Call>
auto undisturbed(Call call) {
  const int saved_errno = errno;
  while (true) {
    const InterruptionWatch watch;
    const auto result = call();
    if (result != -1 || errno != EINTR || !watch.only_by_us()) return result;
    errno = saved_errno;
  }
}

// A span of time that runs down from now. One that is absent, zero or invalid is passed on as it is.
class Countdown {
 public:
  explicit Countdown(const timespec* span) : original_(span) {
    if (span == nullptr || !is_valid(*span) || to_duration(*span) == Nanoseconds{}) return;
    end_ = monotonic_now() + to_duration(*span);
  }

  const timespec* left() {
    if (end_ == Nanoseconds{} || std::exchange(first_, false)) return original_;
    left_ = to_timespec(end_ - monotonic_now());
    return &left_;
  }

 private:
  const timespec* original_;
  Nanoseconds end_{};
  bool first_ = true;
  timespec left_{};
};

template <class Call>
auto undisturbed_for(const timespec* span, Call call) {
  Countdown countdown(span);
  return undisturbed([&] { return call(countdown.left()); });
}

// For a call that waits until it has moved all `size` bytes, but stops short at a signal, as a write to a
// pipe does. `call(done)` moves those from `done` on.
template <class Call>
ssize_t undisturbed_transfer(std::size_t size, Call call) {
  for (std::size_t done = 0;;) {
    const InterruptionWatch watch;
    const ssize_t moved = undisturbed([&] { return call(done); });
    if (moved <= 0) return done > 0 ? static_cast<ssize_t>(done) : moved;
    done += static_cast<std::size_t>(moved);
    if (done >= size || !watch.only_by_us()) return static_cast<ssize_t>(done);
  }
}

// The same for several parts: `all()` moves them all, and `one(data, size)` what is left of one.
template <class All, class One>
ssize_t undisturbed_transfer(const iovec* parts, std::size_t count, All all, One one) {
  const InterruptionWatch watch;
  ssize_t done = undisturbed(all);
  if (done <= 0 || !watch.only_by_us()) return done;
  std::size_t end = 0;
  for (const iovec& part : std::span(parts, count)) {
    end += part.iov_len;
    if (end <= static_cast<std::size_t>(done)) continue;
    const std::size_t left = end - static_cast<std::size_t>(done);
    const ssize_t moved = one(static_cast<char*>(part.iov_base) + part.iov_len - left, left);
    if (moved > 0) done += moved;
    if (moved != static_cast<ssize_t>(left)) break;
  }
  return done;
}

// What syscall() does, once the interposers of the files layer have seen the call.
long pass_on_system_call(long number, const std::array<long, 6>& arguments);

}  // namespace process

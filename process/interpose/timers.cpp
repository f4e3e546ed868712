// Interposers that translate the clocks, deadlines and thread ids which the program gives its timers.
#include "process/continuity/timers.hpp"

#include <sys/timerfd.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "platform/glibc/timers.hpp"
#include "process/continuity/clocks.hpp"
#include "process/continuity/identity.hpp"
#include "process/interpose/interpose.hpp"

namespace {

// A deadline of zero disarms the timer.
template <class FindClock, class Set>
int set_timer(bool is_absolute, const itimerspec* value, FindClock find_clock, Set set) {
  using process::Nanoseconds;
  const process::NoParking between_offset_and_setting;
  if (!is_absolute || !process::clocks_have_offsets() || value == nullptr ||
      !process::is_valid(value->it_value) || process::to_duration(value->it_value) == Nanoseconds{}) {
    return set(value);
  }
  itimerspec for_kernel = *value;
  for_kernel.it_value = process::to_timespec(
      std::max(Nanoseconds(1), process::to_duration(value->it_value) - process::clock_offset(find_clock())));
  return set(&for_kernel);
}

}  // namespace

CKPT_EXPORT int timer_create(clockid_t clock, sigevent* event, timer_t* timer) noexcept {
  const process::NoParking while_ids_hold;
  // /proc would not say whose clock this is.
  clock = clock == CLOCK_THREAD_CPUTIME_ID ? process::clock_of_thread(process::kernel_tid())
                                           : process::present_clock(clock);
  if (event == nullptr) return CKPT_NEXT(timer_create)(clock, event, timer);
  sigevent present = *event;
  if (present.sigev_notify == SIGEV_THREAD_ID)
    platform::glibc::target_thread(present) =
        process::to_kernel_thread_id(platform::glibc::target_thread(present));
  const auto create = [&] { return CKPT_NEXT(timer_create)(clock, &present, timer); };
  return present.sigev_notify == SIGEV_THREAD ? process::create_timer_with_thread(create) : create();
}

CKPT_EXPORT int timer_settime(timer_t timer, int flags, const itimerspec* value,
                              itimerspec* before) noexcept {
  return set_timer(
      (flags & TIMER_ABSTIME) != 0, value, [=] { return process::clock_of_timer(timer); },
      [=](const itimerspec* given) { return CKPT_NEXT(timer_settime)(timer, flags, given, before); });
}

CKPT_EXPORT int timerfd_settime(int fd, int flags, const itimerspec* value, itimerspec* before) noexcept {
  return set_timer(
      (flags & TFD_TIMER_ABSTIME) != 0, value, [=] { return process::clock_of_timer_descriptor(fd); },
      [=](const itimerspec* given) { return CKPT_NEXT(timerfd_settime)(fd, flags, given, before); });
}

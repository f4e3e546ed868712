// The clocks that count from boot or from the start of the process go on where they were at the checkpoint.
//
// Invariant: the application's time is the kernel's plus an offset, which changes only while every thread is
// parked. Everything here is async-signal-safe.
#pragma once

#include <chrono>
#include <ctime>

#include "process/threads/thread.hpp"

namespace process {

using Nanoseconds = std::chrono::nanoseconds;

bool is_valid(const timespec& time);
// Saturates at about 140 years, which leaves room to add a clock's reading.
Nanoseconds to_duration(const timespec& time);
// Zero for a negative span.
timespec to_timespec(Nanoseconds span);

// A thread's CPU clock is made of its id.
clockid_t clock_of_thread(pid_t thread);
pid_t thread_of_clock(clockid_t clock);  // 0 for any other clock
// The same clock, under the id that its thread has now.
clockid_t present_clock(clockid_t clock);

bool clocks_have_offsets();
Nanoseconds clock_offset(clockid_t clock);
// The application's monotonic time.
Nanoseconds monotonic_now();

// What the processes before this one have used.
ProcessorTime earlier_processor_time();

// In a forked child, which has used no time yet.
void forget_processor_time();

// Just before the fork, and first thing in the restored process.
void save_clocks();
void resume_clocks();

// An absolute deadline by the application's clock, as the kernel must be given it. A thread that is parked in
// the wait makes the system call again after a restart, with the same pointer. So the value lives in the
// thread's record, where recompute_wait_deadline() can mend it.
class [[nodiscard]] KernelDeadline {
 public:
  KernelDeadline(clockid_t clock, const timespec* deadline);
  KernelDeadline(const KernelDeadline&) = delete;
  KernelDeadline& operator=(const KernelDeadline&) = delete;
  ~KernelDeadline();

  const timespec* get() const { return for_kernel_; }

 private:
  WaitDeadline outer_ = self.deadline;  // a signal handler may wait within a wait
  const timespec* for_kernel_;
};

void recompute_wait_deadline();

}  // namespace process

// Runs in signal handlers: async-signal-safe.
#include "process/continuity/clocks.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/assert.hpp"
#include "platform/arch.hpp"
#include "process/threads/former_threads.hpp"

namespace process {
namespace {

using std::chrono::seconds;

constexpr seconds kLongestSpan{std::int64_t{1} << 32};
// A small step forward is left alone, so that as a rule there is no offset, and a deadline that reaches the
// kernel by a way that we do not see is still right.
constexpr seconds kLargestStep{60};

constexpr std::array kAdjusted{CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME,
                               CLOCK_PROCESS_CPUTIME_ID};

// The kernel's numbers for CPU clocks: the complement of an id, above three bits for the kind.
constexpr int kClockKindBits = 3;
constexpr clockid_t kOfAThread = 4;
constexpr clockid_t kBySchedulersCount = 2;
constexpr clockid_t kOwnProcessClock = -(1 << kClockKindBits) | kBySchedulersCount;

struct Clock {
  Nanoseconds offset{};
  Nanoseconds saved{};
};

struct Timekeeping {
  std::array<Clock, CLOCK_BOOTTIME + 1> clocks{};
  ProcessorTime earlier;
  ProcessorTime saved_usage;
};
// Global for the interposers of clock_gettime() and of the waits.
constinit Timekeeping timekeeping;

Nanoseconds application_time(clockid_t clock) {
  timespec now{};
  arch::system_call(SYS_clock_gettime, clock, &now);
  return to_duration(now) + clock_offset(clock);
}

}  // namespace

bool is_valid(const timespec& time) {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < Nanoseconds(seconds(1)).count();
}

Nanoseconds to_duration(const timespec& time) {
  return std::min(seconds(time.tv_sec), kLongestSpan) + Nanoseconds(time.tv_nsec);
}

timespec to_timespec(Nanoseconds span) {
  span = std::max(span, Nanoseconds{});
  return {span / seconds(1), (span % seconds(1)).count()};
}

clockid_t clock_of_thread(pid_t thread) {
  return ~thread * (1 << kClockKindBits) | kOfAThread | kBySchedulersCount;
}

pid_t thread_of_clock(clockid_t clock) {
  return clock < 0 && (clock & kOfAThread) != 0 ? ~(clock >> kClockKindBits) : 0;
}

clockid_t present_clock(clockid_t clock) {
  const pid_t thread = thread_of_clock(clock);
  return thread == 0 ? clock : clock + (thread - present_thread_id(thread)) * (1 << kClockKindBits);
}

bool clocks_have_offsets() { return timekeeping.earlier.by_clock != Nanoseconds{}; }

Nanoseconds clock_offset(clockid_t clock) {
  if (clock == CLOCK_THREAD_CPUTIME_ID) return self.earlier.by_clock;
  if (const pid_t thread = thread_of_clock(clock)) return earlier_processor_time_of(thread);
  if (clock == kOwnProcessClock) clock = CLOCK_PROCESS_CPUTIME_ID;
  const auto index = static_cast<std::size_t>(clock == CLOCK_MONOTONIC_COARSE ? CLOCK_MONOTONIC : clock);
  return index < timekeeping.clocks.size() ? timekeeping.clocks[index].offset : Nanoseconds{};
}

Nanoseconds monotonic_now() {
  const NoParking between_reading_and_offset;
  return application_time(CLOCK_MONOTONIC);
}

ProcessorTime earlier_processor_time() { return timekeeping.earlier; }

void forget_processor_time() {
  timekeeping.earlier = self.earlier = {};
  timekeeping.clocks[CLOCK_PROCESS_CPUTIME_ID].offset = {};
}

void save_clocks() {
  for (const clockid_t id : kAdjusted) timekeeping.clocks[id].saved = application_time(id);
  timekeeping.saved_usage = timekeeping.earlier + processor_time_used(RUSAGE_SELF);
}

void resume_clocks() {
  CKPT_ASSERT(self.is_lead);  // the only thread so far
  for (const clockid_t id : kAdjusted) {
    Clock& clock = timekeeping.clocks[id];
    clock.offset = {};
    const Nanoseconds step = application_time(id) - clock.saved;
    if (step < Nanoseconds{} || step > kLargestStep) clock.offset = -step;
  }
  timekeeping.earlier = timekeeping.saved_usage;
}

KernelDeadline::KernelDeadline(clockid_t clock, const timespec* deadline) : for_kernel_(deadline) {
  if (clock == CLOCK_REALTIME || deadline == nullptr || !is_valid(*deadline)) return;
  self.deadline.clock = clock;
  self.deadline.application = *deadline;
  recompute_wait_deadline();
  for_kernel_ = &self.deadline.kernel;
}

KernelDeadline::~KernelDeadline() {
  self.deadline = outer_;
  recompute_wait_deadline();
}

void recompute_wait_deadline() {
  WaitDeadline& deadline = self.deadline;
  deadline.kernel = to_timespec(to_duration(deadline.application) - clock_offset(deadline.clock));
}

}  // namespace process

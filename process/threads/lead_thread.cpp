// The handler of kParkSignal is here: all that it reaches, up to the task, is async-signal-safe.
#include "process/threads/lead_thread.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cfenv>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/timers.hpp"
#include "process/threads/parking.hpp"
#include "process/threads/pids.hpp"
#include "process/threads/safe_place.hpp"
#include "process/threads/thread.hpp"
#include "process/threads/thread_state.hpp"

namespace process {

constinit std::atomic<bool> parking_wanted{false};

namespace {

using Task = void (*)();
using arch::system_call;

constexpr std::size_t kTaskStackSize = std::size_t{8} << 20;
constexpr long kRetrySoonNs = 100'000;
constexpr long kRetryInsideMpiNs = 500'000;
constexpr SignalMask kOpenDuringTask = signal_bit(kParkSignal) | signal_bit(SIGSEGV) | signal_bit(SIGBUS) |
                                       signal_bit(SIGFPE) | signal_bit(SIGILL) | signal_bit(SIGTRAP) |
                                       signal_bit(SIGABRT);

struct LeadThread {
  std::atomic<pid_t> tid{0};
  std::atomic<Task> posted{nullptr};
  std::atomic<int> retry_timer{-1};
  std::atomic<arch::SignalHandler> glibc_handler{nullptr};

  // Only the lead thread changes these.
  std::atomic<Task> running{nullptr};
  Task after_task = nullptr;
  void* task_stack = nullptr;
  SignalMask mask_outside_task = 0;
  ucontext_t task_context{};
  ucontext_t own_context{};
};
// Global for the handler of kParkSignal.
constinit LeadThread lead;

void signal_lead_in(long nanoseconds) {
  const itimerspec once{{}, {0, nanoseconds}};
  if (const int id = lead.retry_timer; id >= 0) system_call(SYS_timer_settime, id, 0, &once, nullptr);
}

void task_main() {
  std::fesetenv(FE_DFL_ENV);  // the application may trap on floating-point exceptions
  const WaitDeadline deadline = self.deadline;
  lead.running.load()();
  self.deadline = deadline;
  lead.after_task();
  CKPT_ASSERT(!threads_are_wanted());
}

void run_posted_task(const ucontext_t* interrupted) {
  const SignalMask mask = change_signal_mask(SIG_SETMASK, kAllSignals);
  lead.running = lead.posted.exchange(nullptr);
  if (lead.running != nullptr) {
    const ScopedWhere inside(Where::InsideMpi);
    const unsigned handlers_run = self.handlers_run;
    lead.mask_outside_task = interrupted != nullptr ? kernel_part(interrupted->uc_sigmask) : mask;
    update_parking_wanted();
    ::getcontext(&lead.task_context);
    lead.task_context.uc_stack = {lead.task_stack, 0, kTaskStackSize};
    lead.task_context.uc_link = &lead.own_context;
    kernel_part(lead.task_context.uc_sigmask) = ~kOpenDuringTask;
    ::makecontext(&lead.task_context, task_main, 0);
    ::swapcontext(&lead.own_context, &lead.task_context);
    self.handlers_run = handlers_run;
    lead.running = nullptr;
  }
  change_signal_mask(SIG_SETMASK, mask);
}

// `interrupted` is null at a safe point.
void try_posted_task(const ucontext_t* interrupted) {
  if (lead.posted == nullptr) return;
  const bool busy = lead.running != nullptr || self.no_parking != 0 || !self.locks.complete();
  if (interrupted == nullptr) {
    if (!busy) run_posted_task(nullptr);
  } else if (busy || where != Where::Application) {
    signal_lead_in(kRetryInsideMpiNs);
  } else if (probe_safe_place(*interrupted)) {
    run_posted_task(interrupted);
  } else {
    signal_lead_in(kRetrySoonNs);
  }
}

void stop_if_wanted(const ucontext_t* interrupted) {
  const int saved_errno = errno;
  if (!self.is_lead) {
    park_if_wanted(interrupted);
  } else if (is_rank_process()) {
    try_posted_task(interrupted);
  }
  errno = saved_errno;
}

void on_park_signal(int signal, siginfo_t* info, void* context) {
  if (info->si_code == SI_TKILL) {
    if (const arch::SignalHandler handler = lead.glibc_handler) handler(signal, info, context);
    return;
  }
  ++self.own_interruptions;
  stop_if_wanted(static_cast<const ucontext_t*>(context));
}

// glibc installs its own handler when the first thread is started, whatever was there.
void install_handler() {
  const arch::SignalHandler before = arch::install_raw_handler(kParkSignal, on_park_signal);
  const bool is_function =
      reinterpret_cast<std::uintptr_t>(before) > reinterpret_cast<std::uintptr_t>(SIG_IGN);
  if (is_function && before != on_park_signal) lead.glibc_handler = before;
}

}  // namespace

bool appoint_lead_thread(void (*after_task)()) {
  if (lead.tid != 0) return false;
  self.is_lead = true;
  lead.after_task = after_task;
  map_unsafe_code();
  change_signal_mask(SIG_UNBLOCK, signal_bit(kParkSignal));
  void* stack = ::mmap(nullptr, kTaskStackSize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) base::fail_errno("there is no room for the stack that checkpoints run on");
  ::mprotect(stack, arch::kPageSize, PROT_NONE);
  lead.task_stack = stack;
  create_retry_timer();
  return true;
}

pid_t lead_thread_id() { return lead.tid; }

void forget_retry_timer() { lead.retry_timer = -1; }

void create_retry_timer() {
  lead.tid = kernel_tid();
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kParkSignal;
  platform::glibc::target_thread(event) = lead.tid;
  int id = -1;
  if (const long result = system_call(SYS_timer_create, CLOCK_MONOTONIC, &event, &id); result < 0) {
    base::warn(
        "no timer can be made ({}), so checkpoints wait for this rank's next MPI call. Check `ulimit -i`.",
        base::errno_text(static_cast<int>(-result)));
  }
  lead.retry_timer = id;
  if (lead.posted != nullptr) signal_lead_in(1);
}

int retry_timer_id() { return lead.retry_timer; }

// Several threads may be in here at once. Whoever clears the flag looks again afterwards.
void update_parking_wanted() {
  const auto is_wanted = [] { return lead.posted != nullptr || threads_are_wanted(); };
  parking_wanted = is_wanted();
  if (is_wanted()) parking_wanted = true;
}

bool lead_thread_is_in_task() { return lead.running != nullptr; }

SignalMask lead_thread_signal_mask() { return lead.mask_outside_task; }

void post_lead_task(void (*task)()) {
  if (lead.task_stack == nullptr) return;  // start-up has said why; the attempt times out
  install_handler();
  lead.posted = task;
  update_parking_wanted();
  if (lead.retry_timer >= 0 && !signal_thread(lead.tid)) signal_lead_in(1);
}

bool withdraw_lead_task() {
  const bool withdrawn = lead.posted.exchange(nullptr) != nullptr;
  update_parking_wanted();
  return withdrawn;
}

void safe_point() { stop_if_wanted(nullptr); }

}  // namespace process

// The handler of kParkSignal is here: all that it reaches, up to the task, is async-signal-safe.
#include "process/threads/summons.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cfenv>

#include "base/error.hpp"
#include "base/log.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/timers.hpp"
#include "process/continuity/clocks.hpp"
#include "process/continuity/identity.hpp"
#include "process/process.hpp"
#include "process/threads/parking.hpp"
#include "process/threads/safe_place.hpp"
#include "process/threads/thread.hpp"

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

constinit std::atomic<pid_t> lead_tid{0};
constinit std::atomic<Task> summoned{nullptr};
constinit std::atomic<int> timer{-1};
constinit std::atomic<arch::SignalHandler> glibc_handler{nullptr};

// Only the lead thread changes these.
constinit std::atomic<Task> running{nullptr};
constinit void* task_stack = nullptr;
constinit SignalMask mask_outside_task = 0;
constinit ucontext_t task_context{};
constinit ucontext_t lead_context{};

void signal_lead_in(long nanoseconds) {
  const itimerspec once{{}, {0, nanoseconds}};
  if (const int id = timer; id >= 0) system_call(SYS_timer_settime, id, 0, &once, nullptr);
}

void task_main() {
  std::fesetenv(FE_DFL_ENV);  // the application may trap on floating-point exceptions
  running.load()();
  release_application_threads();
}

void run_summoned_task(const ucontext_t* interrupted) {
  const SignalMask mask = change_signal_mask(SIG_SETMASK, kAllSignals);
  running = summoned.exchange(nullptr);
  if (running != nullptr) {
    const ScopedWhere inside(Where::InsideMpi);
    const WaitDeadline deadline = self.deadline;
    const unsigned handlers_run = self.handlers_run;
    mask_outside_task = interrupted != nullptr ? kernel_part(interrupted->uc_sigmask) : mask;
    update_parking_wanted();
    ::getcontext(&task_context);
    task_context.uc_stack = {task_stack, 0, kTaskStackSize};
    task_context.uc_link = &lead_context;
    kernel_part(task_context.uc_sigmask) = ~kOpenDuringTask;
    ::makecontext(&task_context, task_main, 0);
    ::swapcontext(&lead_context, &task_context);
    self.handlers_run = handlers_run;
    self.deadline = deadline;
    recompute_wait_deadline();
    running = nullptr;
  }
  change_signal_mask(SIG_SETMASK, mask);
}

// `interrupted` is null at a safe point.
void obey_summons(const ucontext_t* interrupted) {
  if (summoned == nullptr) return;
  const bool busy = running != nullptr || self.no_parking != 0 || !self.locks.complete();
  if (interrupted == nullptr) {
    if (!busy) run_summoned_task(nullptr);
  } else if (busy || where != Where::Application) {
    signal_lead_in(kRetryInsideMpiNs);
  } else if (is_safe_place(*interrupted)) {
    run_summoned_task(interrupted);
  } else {
    signal_lead_in(kRetrySoonNs);
  }
}

void stop_if_wanted(const ucontext_t* interrupted) {
  const int saved_errno = errno;
  if (!self.is_lead) {
    park_if_wanted(interrupted);
  } else if (is_rank_process()) {
    obey_summons(interrupted);
  }
  errno = saved_errno;
}

void on_park_signal(int signal, siginfo_t* info, void* context) {
  if (info->si_code == SI_TKILL) {
    if (const arch::SignalHandler handler = glibc_handler) handler(signal, info, context);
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
  if (is_function && before != on_park_signal) glibc_handler = before;
}

}  // namespace

bool appoint_lead_thread() {
  if (lead_tid != 0) return false;
  self.is_lead = true;
  map_unsafe_code();
  change_signal_mask(SIG_UNBLOCK, signal_bit(kParkSignal));
  void* stack = ::mmap(nullptr, kTaskStackSize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) base::fail_errno("there is no room for the stack that checkpoints run on");
  ::mprotect(stack, arch::kPageSize, PROT_NONE);
  task_stack = stack;
  create_summons_timer();
  return true;
}

pid_t lead_thread_id() { return lead_tid; }

void forget_summons_timer() { timer = -1; }

void create_summons_timer() {
  lead_tid = kernel_tid();
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kParkSignal;
  platform::glibc::target_thread(event) = lead_tid;
  int id = -1;
  if (const long result = system_call(SYS_timer_create, CLOCK_MONOTONIC, &event, &id); result < 0) {
    base::warn(
        "no timer can be made ({}), so checkpoints wait for this rank's next MPI call. Check `ulimit -i`.",
        base::errno_text(static_cast<int>(-result)));
  }
  timer = id;
  if (summoned != nullptr) signal_lead_in(1);
}

int summons_timer_id() { return timer; }

// Several threads may be in here at once. Whoever clears the flag looks again afterwards.
void update_parking_wanted() {
  const auto is_wanted = [] { return summoned != nullptr || threads_are_wanted(); };
  parking_wanted = is_wanted();
  if (is_wanted()) parking_wanted = true;
}

bool lead_thread_is_in_task() { return running != nullptr; }

SignalMask lead_thread_signal_mask() { return mask_outside_task; }

void summon(void (*task)()) {
  if (task_stack == nullptr) return;  // start-up has said why; the attempt times out
  install_handler();
  summoned = task;
  update_parking_wanted();
  if (timer >= 0 && !signal_thread(lead_tid)) signal_lead_in(1);
}

bool cancel_summons() {
  const bool withdrawn = summoned.exchange(nullptr) != nullptr;
  update_parking_wanted();
  return withdrawn;
}

void safe_point() { stop_if_wanted(nullptr); }

}  // namespace process

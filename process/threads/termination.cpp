// Runs in signal handlers: async-signal-safe, but for guard_termination().
#include "process/threads/termination.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <charconv>
#include <string_view>

#include "base/termination_count.hpp"
#include "criu_bridge/lineage.hpp"
#include "platform/arch.hpp"
#include "platform/processes.hpp"
#include "process/threads/lead_thread.hpp"
#include "process/threads/pids.hpp"
#include "process/threads/relay.hpp"
#include "process/threads/signals.hpp"

namespace process {
namespace {

using Count = base::TerminationCount;

constexpr int kReleased = -78;  // an si_code: this SIGTERM has been held back already

// A program that is still there after the first is saved again, and one that ends after the second has not
// left on the signal.
constexpr base::Seconds kTimeToEnd{300};
constexpr base::Seconds kTimeToLeave{3600};

constexpr SignalMask kEnding =
    signal_bit(SIGTERM) | signal_bit(SIGINT) | signal_bit(SIGXCPU) | signal_bit(SIGPWR);
// Batch systems warn with these, but they may as well ask for a report.
constexpr SignalMask kAmbiguous = signal_bit(SIGHUP) | signal_bit(SIGQUIT) | signal_bit(SIGUSR1) |
                                  signal_bit(SIGUSR2) | signal_bit(SIGALRM) | signal_bit(SIGURG) |
                                  ~(signal_bit(kParkSignal + 1) - 1);
// One of those that has come so often, and so far apart, is part of the program's work.
constexpr int kTimesOfRoutine = 3;
constexpr base::Seconds kApart{0.1};

// The child may have been signalled first.
constexpr base::Seconds kHeadStartOfChild{2};

enum class Stage { Open, Held, Released };

struct Delivery {
  std::atomic<base::Clock::time_point> last{};
  std::atomic<int> times = 0;
};

// Global for the interposers of wait().
constinit std::atomic<base::Clock::time_point> child_failed{};

// One for each launch, which is never destroyed.
struct Guard {
  bool (*save)(bool);
  criu_bridge::Lineage lineage = criu_bridge::own_lineage();
  std::atomic<pid_t> catcher = 0;
  Count count{};
  std::atomic<Stage> stage = Stage::Open;
  std::atomic<base::Clock::time_point> released{};
  siginfo_t held{};
  std::atomic<base::Clock::time_point> held_since{};
  std::array<Delivery, NSIG> deliveries{};
};

// Global for the handler of SIGTERM.
constinit std::atomic<Guard*> present_guard = nullptr;

bool is_sent(const siginfo_t& signal) {
  return signal.si_code == SI_USER || signal.si_code == SI_QUEUE || signal.si_code == SI_TKILL;
}

std::array<std::uint64_t, 2> program_of(pid_t pid) {
  std::array<char, 32> path{"/proc/"};
  std::string_view("/exe").copy(std::to_chars(path.data() + 6, path.data() + 20, pid).ptr, 4);
  struct stat status {};
  arch::system_call(SYS_newfstatat, AT_FDCWD, path.data(), &status, 0);
  return {status.st_dev, status.st_ino};
}

// The rank itself, a process that it has started, or another rank of this host.
bool is_of_program(const Guard& guard, pid_t sender) {
  const pid_t own = kernel_pid();
  if (sender == own || platform::descends_from(sender, own)) return true;
  return !guard.lineage.includes(sender) && program_of(sender) == program_of(own) &&
         platform::descends_from(sender, guard.lineage.daemon);
}

// The kernel prefers the main thread, whose sleep the signal must end. A checkpoint may be keeping it away.
void send_again(siginfo_t signal) {
  signal.si_code = kReleased;
  if (lead_thread_is_in_task() && (lead_thread_signal_mask() & signal_bit(SIGTERM)) == 0) {
    arch::system_call(SYS_rt_tgsigqueueinfo, kernel_pid(), lead_thread_id(), SIGTERM, &signal);
  } else {
    arch::system_call(SYS_rt_sigqueueinfo, kernel_pid(), SIGTERM, &signal);
  }
}

bool try_defer(Guard& guard, const siginfo_t& signal) {
  if (!is_sent(signal) || signal.si_pid == kernel_pid()) return false;
  if (guard.stage == Stage::Released && base::Clock::now() - guard.released.load() > kTimeToEnd) {
    guard.count.reset();
    guard.stage = Stage::Open;
  }
  Count::Kind kind =
      guard.count.add(guard.lineage.includes(signal.si_pid) ? Count::Route::Relayed : Count::Route::Direct);
  // A shepherd has sorted the copies out, and queues the others.
  if (kind == Count::Kind::Copy && signal.si_code == SI_QUEUE) kind = Count::Kind::Second;
  if (kind == Count::Kind::Copy) return true;
  if (kind == Count::Kind::Second) {
    if (guard.stage == Stage::Held) guard.save(true);
    return false;
  }
  guard.held = signal;
  guard.held_since = base::Clock::now();
  Stage stage = Stage::Open;
  if (!guard.stage.compare_exchange_strong(stage, Stage::Held)) return false;
  return guard.save(false) || guard.stage.exchange(Stage::Open) != Stage::Held;
}

int delivered_within(SignalMask signals, base::Seconds span) {
  const Guard* const guard = present_guard;
  for (int signal = 1; guard != nullptr && signal < NSIG; ++signal) {
    const Delivery& delivery = guard->deliveries[signal];
    if ((signals & signal_bit(signal)) == 0 || delivery.times == 0) continue;
    if ((kEnding & signal_bit(signal)) == 0 && delivery.times >= kTimesOfRoutine) continue;
    if (base::Clock::now() - delivery.last.load() < span) return signal;
  }
  return 0;
}

}  // namespace

void guard_termination(bool (*save)(bool again)) {
  present_guard = new Guard{save};
  reinstall_signal_action(SIGTERM);
}

void unguard_termination() { present_guard = nullptr; }

void terminate_as_if_signalled() {
  Guard* const guard = present_guard;
  if (guard == nullptr || guard->stage != Stage::Open) return;
  siginfo_t signal{};
  signal.si_signo = SIGTERM;
  signal.si_code = SI_USER;
  try_defer(*guard, signal);
}

bool termination_is_held() {
  const Guard* const guard = present_guard;
  return guard != nullptr && guard->stage == Stage::Held;
}

void catch_termination_here() {
  if (!termination_is_guarded()) return;
  present_guard.load()->catcher = kernel_tid();
  change_signal_mask(SIG_UNBLOCK, signal_bit(SIGTERM));
}

void release_termination() {
  Guard& guard = *present_guard;
  guard.released = base::Clock::now();
  const bool was_held = guard.stage.exchange(Stage::Released) == Stage::Held;
  const bool is_ignored = reinstall_signal_action(SIGTERM) == SIG_IGN;
  if (!was_held || is_ignored) return;
  note_delivery(guard.held);  // now, since the program may read it from a signalfd
  send_again(guard.held);
}

int signal_to_leave() { return delivered_within(kEnding | kAmbiguous, kTimeToLeave); }

int signal_to_end() { return delivered_within(kEnding & ~claimed_signals(), kTimeToEnd); }

int note_child_status(int status) {
  Guard* const guard = present_guard;
  if (status <= 0 || !(WIFEXITED(status) || WIFSIGNALED(status))) return status;
  constexpr int kAsShellsSayIt = W_EXITCODE(128 + SIGTERM, 0);
  if (status == SIGTERM || status == kAsShellsSayIt || (guard != nullptr && guard->stage == Stage::Held) ||
      relay_holds_since())
    child_failed = base::Clock::now();
  return status;
}

bool termination_has_hit_child() {
  const Guard* const guard = present_guard;
  return guard != nullptr && guard->stage == Stage::Held && child_may_have_been_hit();
}

bool child_may_have_been_hit() {
  const Guard* const guard = present_guard;
  const base::Clock::time_point failed = child_failed;
  const base::Clock::time_point signalled = guard != nullptr && guard->stage == Stage::Held
                                                ? guard->held_since.load()
                                                : relay_holds_since().value_or(base::Clock::now());
  return failed != base::Clock::time_point{} && signalled - failed < kHeadStartOfChild;
}

bool termination_is_guarded() {
  return (present_guard != nullptr || is_relaying()) && (claimed_signals() & signal_bit(SIGTERM)) == 0;
}

bool termination_is_released() {
  return is_relaying() ? has_released_termination() : present_guard.load()->stage == Stage::Released;
}

bool try_hold_back(siginfo_t& signal, ucontext_t* interrupted) {
  if (try_relay(signal)) return true;
  if (signal.si_signo != SIGTERM || !termination_is_guarded() || is_relaying() || !is_own_process())
    return false;
  Guard& guard = *present_guard;
  if (signal.si_code != kReleased && try_defer(guard, signal)) return true;
  if (interrupted != nullptr && kernel_tid() == guard.catcher) {
    kernel_part(interrupted->uc_sigmask) |= signal_bit(SIGTERM);
    send_again(signal);
    return true;
  }
  if (signal.si_code == kReleased) signal.si_code = SI_USER;
  return false;
}

// The kernel speaks for the terminal and for limits, but also for the program's own timers.
bool may_mean_to_leave(const siginfo_t& signal) {
  if ((signal_bit(signal.si_signo) & (kEnding | (kAmbiguous & ~claimed_signals()))) == 0) return false;
  return signal.si_code == SI_KERNEL ? signal.si_signo != SIGALRM && signal.si_signo != SIGURG
                                     : is_sent(signal);
}

void note_signal_to_leave(int signal) {
  Guard* const guard = present_guard;
  if (guard == nullptr || signal <= 0 || signal >= NSIG) return;
  Delivery& delivery = guard->deliveries[signal];
  const base::Clock::time_point now = base::Clock::now();
  if (now - delivery.last.exchange(now) > kApart) ++delivery.times;
}

void note_delivery(const siginfo_t& signal) {
  if (!is_own_process()) return;
  relay_delivery(signal);
  const Guard* const guard = present_guard;
  if (guard != nullptr && may_mean_to_leave(signal) &&
      (signal.si_code == SI_KERNEL || !is_of_program(*guard, signal.si_pid)))
    note_signal_to_leave(signal.si_signo);
}

}  // namespace process

#include "process/threads/pending_signals.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>

#include "platform/arch.hpp"
#include "platform/procfs.hpp"
#include "process/threads/lead_thread.hpp"
#include "process/threads/pids.hpp"
#include "process/threads/signals.hpp"

namespace process {
namespace {

// A request to end that was on its way to the old process is not meant for each restored one.
constexpr SignalMask kRequestsToEnd = signal_bit(SIGTERM) | signal_bit(SIGINT) | signal_bit(SIGHUP) |
                                      signal_bit(SIGQUIT) | signal_bit(SIGTSTP) | signal_bit(SIGXCPU);

std::string status_of_thread(pid_t thread) {
  return platform::read_kernel_file(
      fmt::format("/proc/self/task/{}/status", thread != 0 ? thread : kernel_tid()));
}

// Those that we may take.
SignalMask pending_for(pid_t thread, SignalMask left_alone) {
  const SignalMask left = signal_bit(kParkSignal) | (thread == 0 ? left_alone : 0);
  return platform::number_after(status_of_thread(thread), thread == 0 ? "ShdPnd:" : "SigPnd:", 16)
             .value_or(0) &
         ~left;
}

// On that thread. Its own signals come before the process's, so it must have none when it takes those.
std::vector<siginfo_t> take_signals(pid_t thread, SignalMask pending, SignalMask left_alone) {
  std::vector<siginfo_t> taken;
  if (pending == 0) return taken;
  // A fast timer would keep the queue filled.
  const std::uint64_t most = platform::number_after(status_of_thread(thread), "SigQ:").value_or(0) + NSIG;
  const timespec no_time{};
  for (siginfo_t signal{}; taken.size() < most; taken.push_back(signal)) {
    const SignalMask set = pending_for(thread, left_alone);
    if (arch::system_call(SYS_rt_sigtimedwait, &set, &signal, &no_time, sizeof set) <= 0) break;
  }
  return taken;
}

// On that thread: only to itself may a thread send what seems to come from kill() or from the kernel.
void queue_signals(pid_t thread, std::span<const siginfo_t> signals) {
  const pid_t pid = kernel_pid();
  for (const siginfo_t& signal : signals) {
    if (thread != 0) {
      arch::system_call(SYS_rt_tgsigqueueinfo, pid, thread, signal.si_signo, &signal);
    } else {
      arch::system_call(SYS_rt_sigqueueinfo, kernel_tid(), signal.si_signo, &signal);
    }
  }
}

}  // namespace

PendingSignals PendingSignals::look(SignalMask from_timers, std::span<const pid_t> kin) {
  const auto is_from_within = [&](const siginfo_t& signal) {
    return names_a_process(signal) && (signal.si_pid == kernel_pid() || signal.si_code > 0 ||
                                       std::ranges::count(kin, signal.si_pid) != 0);
  };
  PendingSignals found;
  // What is sent to the process may be a trigger.
  const SignalMask left_alone = found.left_alone_ = claimed_signals() | (kin.empty() ? kRequestsToEnd : 0);
  std::vector<Queue>& queues = found.queues_;
  for (const pid_t thread : {kernel_tid(), 0}) {
    const SignalMask pending = pending_for(thread, left_alone);
    queues.push_back({thread, pending, take_signals(thread, pending, left_alone)});
  }
  // Any other has come from outside during the pause, and concerns this launch alone.
  const SignalMask owed = (from_timers | lead_thread_signal_mask()) & ~claimed_signals();
  for (Queue& queue : queues) {
    queue_signals(queue.thread, queue.signals);
    const SignalMask kept = queue.thread == 0 ? owed & ~kRequestsToEnd : owed;
    std::erase_if(queue.signals, [&](const siginfo_t& signal) {
      return (kept & signal_bit(signal.si_signo)) == 0 && !is_from_within(signal);
    });
  }
  for (const pid_t thread : parked_application_threads()) {
    Queue& queue = queues.emplace_back(Queue{thread, pending_for(thread, 0), {}});
    if (queue.seen != 0)
      run_on_thread(thread,
                    [&] { queue_signals(thread, queue.signals = take_signals(thread, queue.seen, 0)); });
  }
  for (Queue& queue : queues) {
    for (siginfo_t& signal : queue.signals) {
      if (names_a_process(signal)) signal.si_pid = to_application_pid(signal.si_pid);
    }
  }
  return found;
}

bool PendingSignals::have_grown() const {
  return std::ranges::any_of(queues_, [this](const Queue& queue) {
    return (pending_for(queue.thread, left_alone_) & ~queue.seen) != 0;
  });
}

void PendingSignals::send_again(std::span<const NewThreadId> threads) const {
  for (Queue queue : queues_) {
    for (siginfo_t& signal : queue.signals) {
      if (names_a_process(signal)) signal.si_pid = known_kernel_pid(signal.si_pid).value_or(signal.si_pid);
    }
    const auto thread = std::ranges::find(threads, queue.thread, &NewThreadId::before);
    if (queue.thread == 0) {
      queue_signals(0, queue.signals);
    } else if (!queue.signals.empty()) {
      run_on_thread(thread->now, [&] { queue_signals(thread->now, queue.signals); });
    }
  }
}

}  // namespace process

// Runs in signal handlers: async-signal-safe, but for relay_signals().
#include "process/threads/relay.hpp"

#include <sys/syscall.h>

#include <array>
#include <atomic>

#include "base/termination_count.hpp"
#include "platform/arch.hpp"
#include "platform/processes.hpp"
#include "process/threads/pids.hpp"
#include "process/threads/signals.hpp"
#include "process/threads/termination.hpp"

namespace process {
namespace {

using Kind = Message::Kind;

constexpr int kNoLongerHeld = -79;  // an si_code
// The leader may get its own SIGTERM a little later.
constexpr itimerspec kAsking{{0, 50'000'000}, {0, 500'000'000}};
// The root passes on what it is sent, and the program may have been sent the same.
constexpr base::Seconds kSpreadOfCopies{0.5};
constexpr base::Seconds kLongestPassingOn{2};

enum class Holding { Nothing, Held, Released };

// One for each launch and process, which is never destroyed.
struct Relaying {
  Relay relay;
  base::TerminationCount count{};
  std::atomic<Holding> holding = Holding::Nothing;
  siginfo_t held{};
  base::Clock::time_point held_since{};
  int timer = -1;
  std::atomic<base::Clock::time_point> released{};
};

struct Arrival {
  std::atomic<base::Clock::time_point> last{};
  std::atomic<bool> was_passed_on = false;
};

// Global for signal handlers.
constinit std::atomic<Relaying*> relaying = nullptr;
constinit std::atomic<pid_t> passer = 0;  // the root, if it passes its signals on to this process
constinit std::array<Arrival, 32> arrivals{};

bool is_sent_by_process(const siginfo_t& signal) {
  return signal.si_code == SI_USER || signal.si_code == SI_QUEUE || signal.si_code == SI_TKILL;
}

bool start_asking(Relaying& state) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = kParkSignal;
  event.sigev_value = Message{Kind::AskAgain}.packed();
  return arch::system_call(SYS_timer_create, CLOCK_MONOTONIC, &event, &state.timer) == 0 &&
         arch::system_call(SYS_timer_settime, state.timer, 0, &kAsking, nullptr) == 0;
}

void release_held(Relaying& state) {
  Holding held = Holding::Held;
  if (!state.holding.compare_exchange_strong(held, Holding::Released)) return;
  state.released = base::Clock::now();
  arch::system_call(SYS_timer_delete, state.timer);
  reinstall_signal_action(SIGTERM);  // it may break calls off again
  siginfo_t signal = state.held;
  signal.si_code = kNoLongerHeld;
  arch::system_call(SYS_rt_sigqueueinfo, kernel_pid(), SIGTERM, &signal);
}

bool is_copy(const siginfo_t& signal) {
  if (passer == 0 || signal.si_signo >= std::ssize(arrivals) || signal.si_pid == kernel_pid()) return false;
  Arrival& arrival = arrivals[signal.si_signo];
  const bool is_passed_on = signal.si_pid == passer;
  const base::Clock::time_point now = base::Clock::now();
  const bool is_copy = arrival.was_passed_on.exchange(is_passed_on) != is_passed_on &&
                       now - arrival.last.load() < kSpreadOfCopies;
  arrival.last = is_copy ? base::Clock::time_point{} : now;
  return is_copy;
}

bool try_hold(Relaying& state, const siginfo_t& signal) {
  using Count = base::TerminationCount;
  if (is_from_kin(signal)) {
    if (!state.relay.is_program || signal.si_pid != state.relay.root) return false;
    release_held(state);
    return base::Clock::now() - state.released.exchange({}) < kLongestPassingOn;
  }
  const bool is_relayed = platform::descends_from(kernel_pid(), signal.si_pid);
  const Count::Kind kind = state.count.add(is_relayed ? Count::Route::Relayed : Count::Route::Direct);
  if (kind == Count::Kind::Copy) return true;
  if (kind == Count::Kind::Second || state.holding != Holding::Nothing || !start_asking(state)) return false;
  state.held = signal;
  state.held_since = base::Clock::now();
  state.holding = Holding::Held;
  if (state.relay.is_program) send_message(state.relay.leader, {Kind::Terminate});
  return true;
}

void take_as_member(Relaying& state, Message message) {
  if (message.kind == Kind::EndNow) return release_held(state);
  const bool is_own = message.kind == Kind::AskAgain;
  if (is_own && state.holding != Holding::Held) return;
  if (is_own) message = {Kind::MayEnd, static_cast<std::uint64_t>(kernel_pid())};
  if (message.kind == Kind::Delivered) return note_signal_to_leave(static_cast<int>(message.value));
  if (send_message(state.relay.leader, message) || message.kind != Kind::MayEnd) return;
  send_message(static_cast<pid_t>(message.value), {Kind::EndNow});
}

}  // namespace

void relay_signals(const Relay& relay) {
  relaying = new Relaying{relay};
  passer = relay.is_program && relay.root != kernel_pid() ? relay.root : 0;
  reinstall_signal_action(SIGTERM);
}

void stop_relaying() {
  if (Relaying* const state = relaying) release_held(*state);
  relaying = nullptr;
  reinstall_signal_action(SIGTERM);
}

bool is_relaying() { return relaying != nullptr; }

pid_t relayed_to() {
  const Relaying* const state = relaying;
  return state != nullptr ? state->relay.leader : 0;
}

bool has_released_termination() {
  const Relaying* const state = relaying;
  return state != nullptr && state->holding == Holding::Released;
}

std::optional<base::Clock::time_point> relay_holds_since() {
  const Relaying* const state = relaying;
  return state != nullptr && state->holding == Holding::Held ? std::optional(state->held_since)
                                                             : std::nullopt;
}

bool is_from_kin(const siginfo_t& signal) {
  const Relaying* const state = relaying;
  if (state == nullptr || !is_sent_by_process(signal)) return false;
  return signal.si_pid == state->relay.root || signal.si_pid == kernel_pid() ||
         platform::descends_from(signal.si_pid, state->relay.root);
}

bool try_relay(siginfo_t& signal) {
  if (signal.si_code == kNoLongerHeld) return signal.si_code = SI_USER, false;
  if (!is_sent_by_process(signal) || (claimed_signals() & signal_bit(signal.si_signo)) != 0 ||
      !is_own_process())
    return false;
  if (signal.si_signo != SIGTERM) return is_copy(signal);
  Relaying* const state = relaying;
  return state != nullptr && try_hold(*state, signal);
}

void relay_trigger(int signal) {
  if (const Relaying* const state = relaying)
    send_message(state->relay.leader, {Kind::Trigger, static_cast<std::uint64_t>(signal)});
}

void relay_delivery(const siginfo_t& signal) {
  const Relaying* const state = relaying;
  if (state != nullptr && state->relay.is_program && state->relay.root != kernel_pid() &&
      may_mean_to_leave(signal) && !is_from_kin(signal))
    send_message(state->relay.root, {Kind::Delivered, static_cast<std::uint64_t>(signal.si_signo)});
}

void take_message(Message message) {
  if (Relaying* const state = relaying) return take_as_member(*state, message);
  if (message.kind == Kind::Trigger) pull_trigger(static_cast<int>(message.value));
  if (message.kind == Kind::Terminate) terminate_as_if_signalled();
  if (message.kind == Kind::Delivered) note_signal_to_leave(static_cast<int>(message.value));
  if (message.kind == Kind::MayEnd && !termination_is_held())
    send_message(static_cast<pid_t>(message.value), {Kind::EndNow});
}

}  // namespace process

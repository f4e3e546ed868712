// Signals that reach a member from outside the rank.
//
// Batch systems and launchers signal every process of a job. A member must survive the checkpoint signal, and
// must see a SIGTERM only once the job is saved. So it passes both on to the rank's leader, and holds the
// SIGTERM back for as long as the leader holds its own. What the rank's processes send each other has its
// usual effect. Everything here but relay_signals() is async-signal-safe.
#pragma once

#include <sys/types.h>

#include <csignal>

#include <optional>
#include "base/clock.hpp"
#include "process/threads/messages.hpp"

namespace process {

struct Relay {
  pid_t root = 0;    // the rank's first process, by the kernel's pid
  pid_t leader = 0;  // or one that passes messages on to it
  // This process stands for the program: it is the root, or the root only waits for it.
  bool is_program = false;
};

void relay_signals(const Relay& relay);
void stop_relaying();
bool is_relaying();
pid_t relayed_to();
bool has_released_termination();
std::optional<base::Clock::time_point> relay_holds_since();

// ---- For signals.cpp and lead_thread.cpp ----

// Whether one of the rank's processes has sent it.
bool is_from_kin(const siginfo_t& signal);
// Whether the program must not see this signal, now or at all.
bool try_relay(siginfo_t& signal);
void relay_trigger(int signal);
void relay_delivery(const siginfo_t& signal);
// For all kinds but TakePart, Leave and Answer, in a member or a leader.
void take_message(Message message);

}  // namespace process

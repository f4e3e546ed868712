// Signals that tell the program to end.
//
// A SIGTERM from another process is held back until the job has been saved, and is then sent again. So no
// image holds a program that has seen it. Copies of it are dropped, and a second one passes at once.
//
// A program that catches such a signal may finalize and exit with 0, exactly as when its work is done. So the
// rank remembers what its handlers have been told. Everything here but guard_termination() is
// async-signal-safe.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace process {

// In each launch. `save` asks for the checkpoint or, with `again`, that it be given up. It runs in a signal
// handler, and returns false if it cannot ask.
void guard_termination(bool (*save)(bool again));
// The calling thread, one of ours, takes a SIGTERM when all others block it.
void catch_termination_here();
// The checkpoint has ended. Sends the SIGTERM that was held back, and lets pass one that is still to come.
void release_termination();

// The signal from outside that the program may be leaving on, or 0.
int signal_to_leave();
// The same, but only one that leaves no doubt, and only for as long as leaving may take.
int signal_to_end();

// A SIGTERM to the whole job also hits the program's children, and the program then runs on without their
// work. The first returns the wait status that it is given.
int note_child_status(int status);
inline constexpr const char* kChildWasHit = "the SIGTERM has ended a child process, whose work is missing";
bool termination_has_hit_child();
// The same in any of the rank's processes, if the leader does hold a SIGTERM back.
bool child_may_have_been_hit();

// In a forked child.
void unguard_termination();

// ---- For relay.cpp ----

// Unless a SIGTERM has come already.
void terminate_as_if_signalled();
bool termination_is_held();
bool may_mean_to_leave(const siginfo_t& signal);
void note_signal_to_leave(int signal);

// ---- For signals.cpp ----

bool termination_is_guarded();
bool termination_is_released();
// Whether the program must not see this signal now. If it does, `signal` is made to look as it was sent.
bool try_hold_back(siginfo_t& signal, ucontext_t* interrupted);
// The program's handler or sigwait is given this signal.
void note_delivery(const siginfo_t& signal);

}  // namespace process

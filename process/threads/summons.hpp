// Gets the lead thread to run a task, wherever it is.
//
// A timer signals the thread until the signal finds it at a safe place, or until it passes a safe point by
// itself. The task runs on a stack of its own: the thread's may be small, and starting MPI needs a large one.
#pragma once

#include "process/threads/thread.hpp"

namespace process {

// Makes the calling thread the lead thread. Returns false if there is one already.
bool appoint_lead_thread();
pid_t lead_thread_id();

// A restored process has no timers, and the application's must get their ids first. A summons that comes in
// between waits for the second call.
void forget_summons_timer();
void create_summons_timer();
int summons_timer_id();

// Call after a change to what parking_wanted sums up.
void update_parking_wanted();

bool lead_thread_is_in_task();
// The signal mask that the lead thread goes back to after the task.
SignalMask lead_thread_signal_mask();

}  // namespace process

// The application's timers, and the signals that wait for it. A fork carries neither.
// Timers stand still between the checkpoint and the restart.
#pragma once

#include <ctime>
#include <functional>
#include <span>

#include "process/threads/parking.hpp"

namespace process {

// Around PMPI_Init_thread: the timers that appear meanwhile are MPI's.
void note_timers_before_mpi();
void note_timers_after_mpi();
void forget_timers_of_mpi();

// Runs `create`, a timer_create with SIGEV_THREAD. The first one starts a helper thread, whose id glibc keeps
// in a private variable for all later ones. This finds that variable, so that a restart can mend it.
int create_timer_with_thread(const std::function<int()>& create);

// CLOCK_REALTIME if there is no such timer. Async-signal-safe.
clockid_t clock_of_timer(timer_t timer);
clockid_t clock_of_timer_descriptor(int fd);

// With every thread parked.
void save_timers();
// Makes all the timers of a restored process: the application's under their old ids, and then ours with the
// next free one. Throws base::Error.
void restore_timers(std::span<const NewThreadId> threads);

}  // namespace process

// The application's timers, and the signals that wait for it. A fork carries neither.
// Timers stand still between the checkpoint and the restart.
#pragma once

#include <sys/time.h>

#include <array>
#include <csignal>
#include <ctime>
#include <functional>
#include <span>
#include <vector>

#include "process/threads/parking.hpp"
#include "process/threads/pending_signals.hpp"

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

struct PosixTimer {
  int id = 0;
  clockid_t clock = 0;
  sigevent event{};
  itimerspec left{};
};

struct SavedTimers {
  std::array<itimerval, 3> interval{};
  std::vector<PosixTimer> posix;
  PendingSignals pending;
};

// With every thread parked. `kin` are the kernel's pids of the rank's other processes.
SavedTimers save_timers(std::span<const pid_t> kin);
// Makes all the timers of a restored process: the application's under their old ids, and then ours with the
// next free one. Throws base::Error.
void restore_timers(const SavedTimers& saved, std::span<const NewThreadId> threads);

}  // namespace process

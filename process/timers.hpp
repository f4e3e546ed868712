// The application's timers, and the signals that wait for it. A fork carries neither.
// Timers stand still between the checkpoint and the restart.
#pragma once

#include <span>

#include "process/parking.hpp"

namespace process {

// Around PMPI_Init_thread: the timers that appear meanwhile are MPI's.
void note_timers_before_mpi();
void note_timers_after_mpi();
void forget_timers_of_mpi();

// With every thread parked.
void save_timers();
// Throws base::Error.
void restore_timers(std::span<const NewThreadId> threads);

}  // namespace process

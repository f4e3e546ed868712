// The runtime's part in making ranks of the processes that MPI_Comm_spawn starts, and in letting them go.
// binding::Runtime says when each is called. Everything throws base::Error.
#pragma once

#include <string>

#include "runtime/rank.hpp"

namespace runtime {

// ---- In the ranks that spawn ----

void invite_spawned(Rank& rank);
bool admit_spawned(Rank& rank, int spawned);
// At the root: why no checkpoint can be taken yet, or nothing.
std::string why_spawned_are_awaited(Rank& rank);
// At a restart.
void spawn_shepherds(const Rank& rank, std::uint64_t checkpoint);

// ---- In a spawned process ----

// Once MPI runs. Returns false if the process is on its own.
bool await_admission(Rank& rank);
// As it exits. Throws nothing.
void note_exit_of_spawned(const Rank& rank) noexcept;

// ---- In both ----

void leave_control_plane(Rank& rank);
void regroup(Rank& rank, int ranks);

}  // namespace runtime

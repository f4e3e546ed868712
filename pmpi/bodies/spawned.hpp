// Processes of MPI_Comm_spawn become ranks of the job, after those that were launched.
//
// That takes a moment at which all ranks are together and no checkpoint is open. So it works for a spawn over
// all of the job's ranks, one at a time. Any other reaches another job (dynamic.hpp). docs/internals/mpi.md
// has more.
#pragma once

#include <functional>

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

bool may_widen(const Comm& on);
// `spawn` is the real call. Returns the application's intercommunicator.
MPI_Comm spawn_into_job(Comm& on, const char* function, const std::function<int(MPI_Comm* real)>& spawn);

// In MPI_Init of a process that has been admitted.
void join_parents();
// For the first MPI_Comm_get_parent of such a process; otherwise null.
Ref<Comm> take_parent();

// After a communicator of all ranks has been disconnected. If it was the last between the two sides, they
// part.
void part_if_disconnected();

}  // namespace pmpi::body

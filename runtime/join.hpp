// How the ranks of a launch become a job that can be checkpointed: they take the directory and link up the
// control plane. Both calls are collective, and stop the whole job, with one message, if that cannot be done.
#pragma once

namespace runtime {

// In MPI_Init.
void join_job();

// In a restart. No rank returns before all have called it.
void rejoin_job();

}  // namespace runtime

// How the ranks of a launch become a job that can be checkpointed: they take the directory and link up the
// control plane. Both calls are collective, and stop the whole job, with one message, if that cannot be done.
#pragma once

#include "runtime/rank.hpp"

namespace runtime {

// In MPI_Init.
void join_job();

// In a restart. No rank returns before all have called it.
void rejoin_job();
// In a member that has been given the lead, and in its head once that has it back.
void take_job_over();
// The last step of each.
void link_control_plane(Rank& rank);

}  // namespace runtime

// Tells what the application did to its environment from what the launcher and MPI did.
//
// Invariant: the environment differs from the baseline only by changes of the application's. These are moved
// to a list before MPI starts, and the baseline is taken anew afterwards.
#pragma once

namespace process {

void take_environment_baseline();
void collect_environment_changes();

}  // namespace process

// Tells what the application did to its environment from what the launcher and MPI did.
//
// Invariant: the environment differs from the baseline only by changes of the application's. These are moved
// to a list before MPI starts, and the baseline is taken anew afterwards.
#pragma once

#include <span>
#include <string>

namespace process {

void take_environment_baseline();
void collect_environment_changes();

// The environment becomes the new launcher's (NAME=value each), plus what the application changed itself.
void adopt_environment(std::span<const std::string> launcher);

}  // namespace process

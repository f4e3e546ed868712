// What the launcher tells a process through its environment, before MPI has started.
#pragma once

#include <optional>
#include <string_view>

#include "base/clock.hpp"

namespace base {

// Launchers kill the job when its first rank fails, which must not be before rank 0 has said why.
inline constexpr Seconds kHeadStartOfRoot{1};

struct LaunchPlace {
  int rank = 0;
  std::optional<int> ranks;   // PMIx alone does not say
  bool has_launcher = false;  // false: a job of one rank, started directly
};

// Whether MPI_Comm_spawn started this process.
bool was_spawned();

// Knows Open MPI's mpirun, MPICH's Hydra and Slurm's srun.
LaunchPlace launch_place();

// From the environment; empty if it is not set.
std::string_view variable(const char* name);

}  // namespace base

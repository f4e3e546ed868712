// What the launcher tells a process through its environment, before MPI has started.
#pragma once

#include <optional>

namespace base {

struct LaunchPlace {
  int rank = 0;
  std::optional<int> ranks;   // PMIx alone does not say
  bool has_launcher = false;  // false: a job of one rank, started directly
};

// Whether MPI_Comm_spawn started this process.
bool was_spawned();

// Knows Open MPI's mpirun, MPICH's Hydra and Slurm's srun.
LaunchPlace launch_place();

}  // namespace base

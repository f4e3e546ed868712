// What the launcher tells a process through its environment, before MPI has started.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/clock.hpp"

namespace base {

// Launchers kill the job when its first rank fails, which must not be before rank 0 has said why.
inline constexpr Seconds kHeadStartOfRoot{1};

struct LaunchPlace {
  int rank = 0;
  std::optional<int> ranks;     // some launchers do not say
  bool has_launcher = false;    // false: a job of one rank, started directly
  std::string_view variable{};  // that holds the rank
};

// Whether MPI_Comm_spawn started this process.
bool was_spawned();

// Knows the launchers of Open MPI, MPICH and MVAPICH, and those of Slurm, PALS, Flux and JSM.
LaunchPlace launch_place();

// Whether the launcher says that this host has all of the job's `ranks`.
bool all_ranks_are_here(int ranks);

// The task's index in an array of Slurm, PBS Pro, Torque, LSF or Grid Engine; empty outside one. `look_up`
// gives a variable's value.
std::string_view array_index(const std::function<std::string_view(const char*)>& look_up);

// From the environment; empty if it is not set.
std::string_view variable(const char* name);

}  // namespace base

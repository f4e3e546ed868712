#pragma once

#include <optional>

#include "base/clock.hpp"

namespace control {

// How long the job may still run: the shorter of what is left of `walltime` (CKPT_WALLTIME), counted from the
// launch `since_launch` ago, and of Slurm's allocation. For the root only, since it may run squeue.
std::optional<base::Seconds> time_left(std::optional<base::Seconds> walltime, base::Seconds since_launch);

}  // namespace control

// What Slurm grants the job: time and memory. Those that ask Slurm run a command, so only the root and
// `ckptpmpi run` call them.
#pragma once

#include <cstdint>
#include <optional>

#include <string>
#include <vector>
#include "base/clock.hpp"

namespace control {

// How long the job may still run: the shorter of what is left of `walltime` (CKPT_WALLTIME), counted from the
// launch `since_launch` ago, and of Slurm's allocation.
std::optional<base::Seconds> time_left(std::optional<base::Seconds> walltime, base::Seconds since_launch);

bool is_in_allocation();

// Within an allocation: what squeue says is left of it now, or nothing if it has no limit. Throws
// base::Error.
std::optional<base::Seconds> ask_for_time_left();

// Within an allocation: what one of Slurm's commands prints, with times as seconds since 1970. Throws
// base::Error.
std::string ask_slurm(const std::vector<std::string>& words);

// How Slurm measures the job's memory, where it does not leave the limit to a cgroup.
struct MemoryAccounting {
  bool kills = false;
  bool counts_each_process = false;  // a page that two processes share counts twice
  bool counts_libraries = false;     // and so do mapped files and shared memory
};
MemoryAccounting memory_accounting();

// In bytes, by the environment alone. 0 if there is no limit.
std::uint64_t memory_of_allocation_here();

}  // namespace control

// The rank's side of what ties a job to its script: its step, its variables and its standard streams.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/records.hpp"
#include "runtime/rank.hpp"

namespace runtime {

// What tells this job from one with the same command: the variables that the program has read.
base::Records identity_records();

// In MPI_Init, once rank 0 has the directory. Collective.
void begin_step();

// For a rank that comes later.
void enter_journal(Rank& rank, std::uint64_t period);

// At a cut: adds the rank's records, and returns the files that must be durable with them. Throws
// base::Error.
std::vector<std::string> save_script_and_streams(std::uint64_t checkpoint, base::Records& records);

// As the rank exits with 0, before it says so. Returns false if a later launch could not safely skip the
// step. Throws nothing.
bool end_step();

}  // namespace runtime

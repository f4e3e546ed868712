// The variables that a step's program has read tell it from other steps. Its head ends the step, and has read
// none itself. So on rank 0 the head's child, and a member that has led, leave theirs with the step as they
// exit.
#pragma once

#include <string>

#include "base/records.hpp"
#include "runtime/rank.hpp"

namespace runtime {

// Does nothing in any other process. Throws nothing.
void leave_reads_to_head(const Rank& rank) noexcept;

// Throws base::Error.
void add_reads_of_members(const std::string& dir, base::Records& records);

}  // namespace runtime

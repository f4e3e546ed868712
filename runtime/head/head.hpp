// A head is the first process of a rank whose program has no MPI, or has not loaded it yet: a wrapper script,
// an interpreter, a serial program. It never leaves the library's constructor. It starts its own command line
// again, as a member, and ends like that.
//
// So the rank's leader, with its threads and descriptors, is in no process that may exec, close everything or
// exit under it. When a member starts MPI, the heads hand the lead to it, and take it back when it has
// exited. docs/internals/members.md explains this.
#pragma once

#include "runtime/rank.hpp"

namespace runtime {

// In the library's constructor, once the job is known to start from its beginning.
[[noreturn]] void be_head(Rank& rank, const std::string& program);

}  // namespace runtime

// The library's part in a process that is a member and has libckptpmpi.so: one below a head, or the head
// itself while a member leads.
#pragma once

#include "files/programs/children.hpp"
#include "members/member.hpp"
#include "runtime/rank.hpp"

namespace runtime {

members::Additions& member_additions();

// In the library's constructor. A process that needs the directory for itself has the head dismissed, and
// starts again.
void start_below_head(const files::Inheritance& inheritance);

// Before MPI starts. Afterwards the process leads the rank. Throws base::Error.
void take_lead(Rank& rank);

}  // namespace runtime

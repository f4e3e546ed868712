// The collectives that this rank has entered beyond a lowered cut. A restart must issue each again, in order:
// first those that it had finished, from the log, then nonblocking ones that are open, then the one that a
// thread is in. All of this is for a rank that is frozen.
#pragma once

#include <string>

#include "drain/collectives/native_call.hpp"

namespace drain {

// Empty if the cut will do.
std::string why_not_at_cut();
// In the restored process, before the gate is reopened and before requests forget MPI.
void take_back_overhang();

}  // namespace drain

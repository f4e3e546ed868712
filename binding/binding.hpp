// Binds the library to the MPI that the program has loaded.
//
// The library links no MPI. It holds the MPI layers once for each family, under names of their own, and
// exports a stub for every function that any of them defines (combine.py). A stub jumps through a slot. The
// first call of any finds the program's MPI, tells its family, and fills the slots with that family's
// functions. From then on a call costs one indirect jump.
#pragma once

#include <string>

#include "binding/layer.hpp"

namespace binding {

// Null until the program has called MPI. Async-signal-safe.
Layer* layer_if_bound();
Layer& layer();

// The file of the MPI that the program has loaded, without symbolic links; empty if it has none yet.
std::string loaded_mpi();

}  // namespace binding

#pragma once

#include "backend/mpi.hpp"

namespace backend {

// How many neighbours a rank has.
struct Degrees {
  int in = 0;
  int out = 0;
};

// None if the communicator has no topology or is not valid: the collective that asks will say so.
Degrees degrees_of(MPI_Comm real_comm);

}  // namespace backend

#pragma once

#include "backend/mpi.hpp"

namespace backend {

// How many ranks this one receives from and sends to in a collective, which is how long its arrays are.
struct PeerCounts {
  int in = 0;
  int out = 0;
};

// None if the communicator has no topology or is not valid: the collective that asks will say so.
PeerCounts neighbours_of(MPI_Comm real_comm);

}  // namespace backend

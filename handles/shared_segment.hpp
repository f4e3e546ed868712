// Memory that the ranks of one host all map. It is the layer's rather than MPI's, so that it can come back at
// the same address after a restart.
#pragma once

#include <cstddef>

#include "backend/mpi.hpp"

namespace handles {

// Collective. Returns new zeroed memory, at `address` unless that is null. Returns null on all ranks, and
// leaves `address` to be mapped again, if they are not on one host or it has no room.
std::byte* map_shared_segment(MPI_Comm real_comm, std::size_t size, std::byte* address);

}  // namespace handles

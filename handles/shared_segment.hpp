// Memory that the ranks of one host all map. It is the layer's rather than MPI's, so that it can come back at
// the same address after a restart.
#pragma once

#include <cstddef>

#include "backend/mpi.hpp"

namespace handles {

struct SegmentPlan {
  std::size_t size;
  // This rank claims the pages of this range, which so lie near its core. The ranks' ranges cover the whole.
  std::size_t own_start;
  std::size_t own_end;
  bool program_shares;  // its name then tells a restart to keep the ranks on one host
};

// Collective. Returns new zeroed memory, at `address` unless that is null. Returns null on all ranks, and
// leaves `address` to be mapped again, if they are not on one host or it has no room.
std::byte* map_shared_segment(MPI_Comm real_comm, SegmentPlan plan, std::byte* address);

}  // namespace handles

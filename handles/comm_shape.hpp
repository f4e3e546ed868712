// How to make a communicator again: its members in their order, and its topology.
#pragma once

#include <vector>

#include "handles/world.hpp"

namespace handles {

Members local_members(MPI_Comm real_comm);

class CommShape {
 public:
  explicit CommShape(MPI_Comm real_comm);

  // Collective over all members, of both groups.
  MPI_Comm build() const;
  // Whether it has both launched and spawned ranks.
  bool is_wide() const;

 private:
  struct Edges {
    std::vector<int> ranks;
    std::vector<int> weights;
  };

  void read_topology(MPI_Comm real_comm);
  int add_topology(MPI_Comm plain, MPI_Comm* made) const;

  Members local_;
  Members remote_;
  int topology_ = MPI_UNDEFINED;
  std::vector<int> dimensions_, periods_;  // MPI_CART
  std::vector<int> index_, edges_;         // MPI_GRAPH
  Edges sources_, destinations_;           // MPI_DIST_GRAPH
  int weighted_ = 0;
};

}  // namespace handles

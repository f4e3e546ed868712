#include "backend/peer_counts.hpp"

namespace backend {

PeerCounts neighbours_of(MPI_Comm real_comm) {
  int topology = MPI_UNDEFINED;
  int count = 0;
  PeerCounts counts;
  mpi.Topo_test(real_comm, &topology);
  if (topology == MPI_CART) {
    mpi.Cartdim_get(real_comm, &count);
    counts = {2 * count, 2 * count};
  } else if (topology == MPI_GRAPH) {
    int rank = 0;
    mpi.Comm_rank(real_comm, &rank);
    mpi.Graph_neighbors_count(real_comm, rank, &count);
    counts = {count, count};
  } else if (topology == MPI_DIST_GRAPH) {
    mpi.Dist_graph_neighbors_count(real_comm, &counts.in, &counts.out, &count);
  }
  return counts;
}

}  // namespace backend

#include "backend/degrees.hpp"

namespace backend {

Degrees degrees_of(MPI_Comm real_comm) {
  int topology = MPI_UNDEFINED;
  int count = 0;
  Degrees degrees;
  mpi.Topo_test(real_comm, &topology);
  if (topology == MPI_CART) {
    mpi.Cartdim_get(real_comm, &count);
    degrees = {2 * count, 2 * count};
  } else if (topology == MPI_GRAPH) {
    int rank = 0;
    mpi.Comm_rank(real_comm, &rank);
    mpi.Graph_neighbors_count(real_comm, rank, &count);
    degrees = {count, count};
  } else if (topology == MPI_DIST_GRAPH) {
    mpi.Dist_graph_neighbors_count(real_comm, &degrees.in, &degrees.out, &count);
  }
  return degrees;
}

}  // namespace backend

/* The last rank calls MPI_Abort with 42 once it is released, while the others wait in a barrier. */
#include "mpitest.h"

int main(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  test_checkpoint();
#ifdef OPEN_MPI
  if (world_rank == world_size - 1) MPI_Abort(comm, 42);
#else
  /* On any other communicator MPICH just exits, and its launcher may report a rank that it then kills. */
  if (world_rank == world_size - 1) MPI_Abort(MPI_COMM_WORLD, 42);
#endif
  MPI_Barrier(comm);
  return test_finalize();
}

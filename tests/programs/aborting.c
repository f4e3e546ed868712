/* The last rank calls MPI_Abort with 42 once it is released, while the others wait in a barrier. */
#include "mpitest.h"

int main(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  test_checkpoint();
  if (world_rank == world_size - 1) MPI_Abort(comm, 42);
  MPI_Barrier(comm);
  return test_finalize();
}

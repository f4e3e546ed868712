/* At a checkpoint one communicator has been freed by some ranks only, with their messages still unreceived,
 * and another is being made by MPI_Comm_idup, which one rank has seen complete.
 * test-ranks: 3 */
#include "mpitest.h"

int main(void) {
  test_init();
  MPI_Comm dying = test_reversed_world();
  MPI_Comm coming = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(MPI_COMM_WORLD, &coming, &request);
  if (world_rank == 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank != 0) {
    MPI_Send(&world_rank, 1, MPI_INT, world_size - 1, 0, dying);
    MPI_Comm_free(&dying);
  }
  if (world_rank == 2) MPI_Send(&world_rank, 1, MPI_INT, 0, 0, coming);

  test_checkpoint();
  test_checkpoint();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (world_rank == 0) {
    int value = -1;
    for (int source = 0; source < world_size - 1; ++source) {
      MPI_Recv(&value, 1, MPI_INT, source, 0, dying, MPI_STATUS_IGNORE);
      CHECK_EQ(value, world_size - 1 - source);
    }
    MPI_Comm_free(&dying);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, coming, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 2);
  }
  test_exercise(coming);
  MPI_Comm_free(&coming);
  return test_finalize();
}

/* A rank inside MPI_Ssend stays there over a checkpoint, and leaves once its message is received, even though
 * the receiver then waits inside a collective.
 * test-ranks: 2
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "mpitest.h"

int main(void) {
  test_init();
  int value = 42;
  if (world_rank == 1) {
    test_pass();
    MPI_Ssend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return test_finalize();
  }
  MPI_Request has_left = MPI_REQUEST_NULL;
  MPI_Irecv(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, &has_left);
  MPI_Probe(1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  test_checkpoint();
  CHECK(test_stays_open(&has_left));
  value = 0;
  MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK_EQ(value, 42);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&has_left, MPI_STATUS_IGNORE);
  return test_finalize();
}

/* A partitioned send completes although its receiver went into a barrier before the send was made.
 * test-ranks: 2
 * test-modes: plain restart
 * test-mpi-version: 4 */
#include "mpitest.h"

static char buffer[1 << 20];

int main(void) {
  test_init();
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    MPI_Precv_init(buffer, 1, sizeof buffer, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    test_pass();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    test_meet();
    test_fill(buffer, sizeof buffer, 1);
    MPI_Psend_init(buffer, 1, sizeof buffer, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  test_checkpoint();
  CHECK(test_holds(buffer, sizeof buffer, 1));
  MPI_Request_free(&request);
  return test_finalize();
}

/* A checkpoint finds each of four ranks inside another kind of wait.
 * test-ranks: 5 */
#include "mpitest.h"

static void wait_in_own_way(void) {
  int value = -1;
  int index = 1;
  int count = 1;
  MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Status statuses[2];
  MPI_Message message = MPI_MESSAGE_NULL;
  if (world_rank < 4) MPI_Irecv(&value, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
  test_pass();
  if (world_rank == 1) MPI_Waitall(2, requests, statuses);
  if (world_rank == 2) MPI_Waitany(2, requests, &index, &statuses[1]);
  if (world_rank == 3) {
    MPI_Waitsome(2, requests, &count, &index, statuses);
    statuses[1] = statuses[0];
  }
  if (world_rank == 4) {
    MPI_Mprobe(0, MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[1]);
  }
  CHECK(index == 1 && count == 1);
  CHECK_EQ(value, world_rank);
  CHECK_STATUS(&statuses[1], 0, 9, MPI_INT, 1);
}

int main(void) {
  test_init();
  if (world_rank == 0) {
    test_checkpoint();
    for (int rank = 1; rank < world_size; ++rank) MPI_Send(&rank, 1, MPI_INT, rank, 9, MPI_COMM_WORLD);
  } else {
    wait_in_own_way();
  }
  return test_finalize();
}

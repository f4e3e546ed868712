/* Workers hold an MPI_Ibarrier and an MPI_Ibcast open for the whole run, as stop signals, and test them all
 * the time. Rank 0 joins only at the end. Checkpoints come at arbitrary moments.
 * test-ranks: 3
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "mpitest.h"

int main(void) {
  test_init();
  MPI_Comm signals = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &signals);
  MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  int reason = 0;
  if (world_rank != 0) {
    MPI_Ibarrier(signals, &requests[0]);
    MPI_Ibcast(&reason, 1, MPI_INT, 0, signals, &requests[1]);
  }
  test_storm_begin();
  do {
    for (int i = 0; i < 2 && world_rank != 0; ++i) CHECK(test_stays_open(&requests[i]));
  } while (test_storm_lasts());

  if (world_rank == 0) {
    reason = 99;
    MPI_Ibarrier(signals, &requests[0]);
    MPI_Ibcast(&reason, 1, MPI_INT, 0, signals, &requests[1]);
  }
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  CHECK_EQ(reason, 99);
  MPI_Comm_free(&signals);
  return test_finalize();
}

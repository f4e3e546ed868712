/* ckpt_checkpoint() on one rank returns twice: in the job that runs on, and in the one restarted from it.
 * With checkpointing off, or outside MPI, it says so.
 * test-ranks: 3 1 */
#include <ckptpmpi/ckptpmpi.h>
#include <stdlib.h>
#include <string.h>

#include "mpitest.h"

int main(void) {
  const bool enabled = getenv("CKPT_DIR") != NULL;
  CHECK(ckpt_checkpoint() < 0);
  test_init();
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Issend(&world_rank, 1, MPI_INT, next_rank, 0, MPI_COMM_WORLD, &send);
  const int caller = world_size - 1;
  int result = 1000;
  if (world_rank == caller) {
    result = ckpt_checkpoint();
    for (int rank = 0; rank < caller; ++rank) MPI_Send(&result, 1, MPI_INT, rank, 1, MPI_COMM_WORLD);
  } else {
    MPI_Recv(&result, 1, MPI_INT, caller, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  const int unless_restarted = enabled ? CKPT_CONTINUED : CKPT_ERR_DISABLED;
  CHECK_EQ(result, test_crash() == TEST_RESTARTED ? CKPT_RESTARTED : unless_restarted);
  CHECK(strlen(ckpt_strerror(result)) > 0 && strlen(ckpt_strerror(-1000)) > 0);

  int value = -1;
  MPI_Recv(&value, 1, MPI_INT, previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK_EQ(value, previous_rank);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  test_finalize();
  CHECK(ckpt_checkpoint() < 0);
  return 0;
}

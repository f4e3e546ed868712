/* An extension whose objects cannot be saved works, and refuses checkpoints by its name.
 * test-ranks: 2
 * test-mpi: mpich
 * test-mpi-version: 5 */
#include "mpitest.h"

int main(void) {
  test_init();
  test_checkpoint();
  MPIX_Stream stream = MPIX_STREAM_NULL;
  CHECK_EQ(MPIX_Stream_progress(stream), MPI_SUCCESS);
  test_checkpoint_refused("MPIX_Stream_progress");
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}

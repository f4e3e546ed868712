/* Every rank calls ckpt_checkpoint() at each step of a loop, as programs with a checkpoint routine do.
 * test-ranks: 3
 * test-modes: continue restart
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include <ckptpmpi/ckptpmpi.h>

#include "mpitest.h"

int main(void) {
  test_init();
  int restarted = 0;
  for (int step = 0; step < 3; ++step) {
    test_exercise(MPI_COMM_WORLD);
    const int result = ckpt_checkpoint();
    if (result < 0) FAIL("step %d: %s", step, ckpt_strerror(result));
    restarted += result == CKPT_RESTARTED;
  }
  /* A rank that came late may have been given a checkpoint of its own, which is then the newest. */
  MPI_Allreduce(MPI_IN_PLACE, &restarted, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  CHECK_EQ(restarted, test_crash() == TEST_RESTARTED);
  return test_finalize();
}

/* Two groups reduce without end and never meet. Neither may keep the other's collectives being admitted.
 * test-ranks: 4
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "mpitest.h"

int main(void) {
  test_init();
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &pair);
  test_storm_begin();
  long sums[2] = {0, 0};
  for (long step = 0; sums[0] == 0; ++step) {
    const long own[2] = {test_storm_over(), step};
    MPI_Allreduce(own, sums, 2, MPI_LONG, MPI_SUM, pair);
    CHECK_EQ(sums[1], 2 * step);
  }
  MPI_Comm_free(&pair);
  return test_finalize();
}

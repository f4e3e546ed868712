/* Under two-phase commit a straggler does not delay a checkpoint: its peers are saved on their way into the
 * collective.
 * test-ranks: 3
 * test-env: CKPT_PROTOCOL=two-phase */
#include "collectives.h"

int main(void) {
  test_init();
  MPI_Comm comms[] = {MPI_COMM_WORLD, test_reversed_world()};
  for (int i = 0; i < LENGTH(comms); ++i) {
    collective c;
    collective_describe(&c, i == 0 ? ALLREDUCE_IN_PLACE : ALLTOALLV, comms[i]);
    collective_fill(&c, i);
    if (world_rank == i) {
      test_checkpoint();
    } else {
      test_pass();
    }
    collective_call(&c, BLOCKING);
    collective_check(&c);
  }
  MPI_Comm_free(&comms[1]);
  return test_finalize();
}

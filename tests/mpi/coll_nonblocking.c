/* Every nonblocking collective is open at a checkpoint: started by all ranks, then by all but one, and then
 * at arbitrary moments.
 * test-ranks: 3 */
#include "collectives.h"

static collective all[COLLECTIVE_KINDS];

static void start(int kinds, int round) {
  for (int kind = 0; kind < kinds; ++kind) {
    collective_fill(&all[kind], round);
    collective_call(&all[kind], NONBLOCKING);
  }
}

static void finish(int kinds) {
  for (int kind = kinds - 1; kind >= 0; --kind) {
    MPI_Wait(&all[kind].request, MPI_STATUS_IGNORE);
    collective_check(&all[kind]);
  }
}

int main(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  for (int kind = 0; kind < COLLECTIVE_KINDS; ++kind) collective_describe(&all[kind], kind, comm);
  start(COLLECTIVE_KINDS, 0);
  test_checkpoint();
  finish(COLLECTIVE_KINDS);
  MPI_Barrier(MPI_COMM_WORLD);

  if (world_rank != 1) start(FIRST_IN_PLACE, 1);
  test_checkpoint();
  if (world_rank == 1) start(FIRST_IN_PLACE, 1);
  finish(FIRST_IN_PLACE);

  test_storm_begin();
  for (int round = 2, lasts = true; lasts; ++round) {
    start(COLLECTIVE_KINDS, round);
    lasts = test_storm_lasts();
    finish(COLLECTIVE_KINDS);
  }
  MPI_Comm_free(&comm);
  return test_finalize();
}

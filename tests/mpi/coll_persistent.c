/* Every persistent collective, idle or started at a checkpoint, and then at arbitrary moments.
 * MPICH 4.0's default algorithms for a persistent gather and scatter are broken, so others are chosen.
 * test-env: MPIR_CVAR_IGATHER_INTRA_ALGORITHM=tsp_tree MPIR_CVAR_ISCATTER_INTRA_ALGORITHM=tsp_tree
 * test-ranks: 3
 * test-mpi-version: 4 */
#include "collectives.h"

static collective all[COLLECTIVE_KINDS];

static void start(int first, int stride, int round) {
  for (int kind = first; kind < COLLECTIVE_KINDS; kind += stride) {
    collective_fill(&all[kind], round);
    MPI_Start(&all[kind].request);
  }
}

static void finish_all(void) {
  for (int kind = 0; kind < COLLECTIVE_KINDS; ++kind) {
    MPI_Wait(&all[kind].request, MPI_STATUS_IGNORE);
    CHECK(all[kind].request != MPI_REQUEST_NULL);
    collective_check(&all[kind]);
  }
}

int main(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  for (int kind = 0; kind < COLLECTIVE_KINDS; ++kind) {
    collective_describe(&all[kind], kind, comm);
    collective_call(&all[kind], PERSISTENT);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  start(0, 2, 0);
  test_checkpoint();
  start(1, 2, 0);
  finish_all();

  test_storm_begin();
  for (int round = 1, lasts = true; lasts; ++round) {
    start(0, 1, round);
    lasts = test_storm_lasts();
    finish_all();
  }
  for (int kind = 0; kind < COLLECTIVE_KINDS; ++kind) MPI_Request_free(&all[kind].request);
  MPI_Comm_free(&comm);
  return test_finalize();
}

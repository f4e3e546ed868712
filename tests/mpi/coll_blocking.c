/* Every blocking collective, on overlapping communicators, at arbitrary moments.
 * test-ranks: 5 1
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "collectives.h"

int main(void) {
  test_init();
  MPI_Comm comms[4] = {MPI_COMM_WORLD, test_reversed_world()};
  MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &comms[2]);
  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &comms[3]);
  test_storm_begin();
  int round = 0;
  for (bool lasts = true; lasts; ++round) {
    lasts = test_storm_lasts();
    for (int i = 0; i < COLLECTIVE_KINDS * LENGTH(comms); ++i) {
      collective c;
      collective_describe(&c, i / LENGTH(comms), comms[i % LENGTH(comms)]);
      collective_fill(&c, round);
      collective_call(&c, BLOCKING);
      collective_check(&c);
    }
  }
  for (int i = 1; i < LENGTH(comms); ++i) MPI_Comm_free(&comms[i]);
  return test_finalize();
}

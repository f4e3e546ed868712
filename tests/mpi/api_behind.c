/* ckpt_checkpoint() gives way, rather than wait for ever, when a peer is past a collective that the caller
 * has yet to call. It is refused within a section.
 * test-ranks: 2
 * test-env: CKPT_PROTOCOL=hybrid
 * test-modes: continue */
#include <ckptpmpi/ckptpmpi.h>

#include "mpitest.h"

int main(void) {
  test_init();
  test_exercise(MPI_COMM_WORLD);
  CHECK_EQ(ckpt_section_begin(), 0);
  CHECK_EQ(ckpt_checkpoint(), CKPT_ERR_STATE);
  CHECK_EQ(ckpt_section_end(), 0);
  CHECK(ckpt_section_end() < 0);

  int value = world_rank == 0 ? 5 : 0;
  if (world_rank == 0)
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD); /* small, so the root does not wait */
  test_meet();
  if (world_rank == 1) {
    CHECK_EQ(ckpt_checkpoint(), CKPT_ERR_BEHIND);
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK_EQ(ckpt_checkpoint(), CKPT_CONTINUED);
  }
  CHECK_EQ(value, 5);
  return test_finalize();
}

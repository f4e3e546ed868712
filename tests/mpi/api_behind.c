/* ckpt_checkpoint() gives way, rather than wait for ever, when a peer is past a collective that the caller
 * has yet to call, and that a restart could not replay. It is refused within a section.
 * test-ranks: 2
 * test-env: CKPT_PROTOCOL=hybrid
 * test-modes: continue */
#include <ckptpmpi/ckptpmpi.h>

#include "mpitest.h"

static void add(void* left, void* right, int* count, MPI_Datatype* type) {
  CHECK(*count == 1 && *type == MPI_INT);
  *(int*)right += *(int*)left;
}

/* It is small, so rank 0 does not wait. */
static void reduce_to_rank_1(MPI_Op op, int expected) {
  const int one = 1;
  int sum = 0;
  if (world_rank == 0) MPI_Reduce(&one, NULL, 1, MPI_INT, op, 1, MPI_COMM_WORLD);
  test_meet();
  if (world_rank == 0) return;
  CHECK_EQ(ckpt_checkpoint(), expected);
  MPI_Reduce(&one, &sum, 1, MPI_INT, op, 1, MPI_COMM_WORLD);
  CHECK_EQ(sum, 2);
  CHECK_EQ(ckpt_checkpoint(), CKPT_CONTINUED);
}

int main(void) {
  test_init();
  test_exercise(MPI_COMM_WORLD);
  CHECK_EQ(ckpt_section_begin(), 0);
  CHECK_EQ(ckpt_checkpoint(), CKPT_ERR_STATE);
  CHECK_EQ(ckpt_section_end(), 0);
  CHECK(ckpt_section_end() < 0);

  MPI_Op own_sum = MPI_OP_NULL;
  MPI_Op_create(add, 1, &own_sum);
  reduce_to_rank_1(own_sum, CKPT_ERR_BEHIND);
  test_meet();
  reduce_to_rank_1(MPI_SUM, CKPT_CONTINUED);
  return test_finalize();
}

/* Ranks that are already in MPI_Finalize take part in the checkpoint of one that works on. Afterwards the
 * attributes of MPI_COMM_SELF have been deleted once, by a callback that could still call MPI.
 * test-ranks: 3 */
#include "mpitest.h"

static int deletions;

static int at_finalize(MPI_Comm comm, int key, void* value, void* extra) {
  (void)key, (void)value, (void)extra;
  int finalized = 1;
  MPI_Finalized(&finalized);
  CHECK(!finalized && comm == MPI_COMM_SELF);
  test_exercise(comm);
  ++deletions;
  return MPI_SUCCESS;
}

int main(void) {
  test_init();
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  test_exercise(MPI_COMM_WORLD);
  if (world_rank == 1) {
    test_checkpoint();
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 2);
  } else {
    if (world_rank == 2) MPI_Send(&world_rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    test_pass();
  }
  CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
  int finalized = 0;
  MPI_Finalized(&finalized);
  CHECK(finalized);
  CHECK_EQ(deletions, 1);
  test_end();
  return 0;
}

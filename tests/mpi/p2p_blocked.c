/* A checkpoint finds ranks waiting inside blocking point-to-point calls.
 * test-ranks: 3 */
#include "mpitest.h"

enum { kLarge = 1 << 20 };
static char large[kLarge];

static void in_receive_and_probe(void) {
  int value = 0;
  MPI_Status status;
  if (world_rank == 0) {
    test_checkpoint();
    for (value = 1; value < world_size; ++value) MPI_Send(&value, 1, MPI_INT, value, 7, MPI_COMM_WORLD);
    return;
  }
  test_pass();
  if (world_rank == 2) {
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_EQ(status.MPI_TAG, 7);
  }
  MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  CHECK_EQ(value, world_rank);
  CHECK_EQ(status.MPI_SOURCE, 0);
  CHECK_EQ(status.MPI_TAG, 7);
}

static void in_send_and_sendrecv(void) {
  if (world_rank == 0) {
    test_checkpoint();
    MPI_Recv(large, kLarge, MPI_BYTE, 1, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(test_holds(large, kLarge, 1));
    MPI_Sendrecv_replace(large, kLarge, MPI_BYTE, 2, 8, 2, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(test_holds(large, kLarge, 2));
    return;
  }
  test_fill(large, kLarge, world_rank);
  test_pass();
  if (world_rank == 1) {
    MPI_Send(large, kLarge, MPI_BYTE, 0, 8, MPI_COMM_WORLD);
  } else {
    MPI_Sendrecv_replace(large, kLarge, MPI_BYTE, 0, 8, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(test_holds(large, kLarge, 1));
  }
}

int main(void) {
  test_init();
  in_receive_and_probe();
  in_send_and_sendrecv();
  return test_finalize();
}

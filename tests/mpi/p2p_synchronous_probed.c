/* A synchronous send whose message a matched probe holds stays open until that message is received. MPICH
 * itself completes it at the probe.
 * test-ranks: 2
 * test-mpi: openmpi */
#include "mpitest.h"

enum { kSends = 2 };

int main(void) {
  test_init();
  const int out[kSends] = {10, 11};
  MPI_Request sends[kSends];
  MPI_Message messages[kSends];
  for (int i = 0; i < kSends; ++i) {
    MPI_Issend(&out[i], 1, MPI_INT, next_rank, 0, MPI_COMM_WORLD, &sends[i]);
    MPI_Mprobe(previous_rank, 0, MPI_COMM_WORLD, &messages[i], MPI_STATUS_IGNORE);
  }
  test_checkpoint();
  for (int i = kSends - 1; i >= 0; --i) {
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(test_stays_open(&sends[i]));
    MPI_Barrier(MPI_COMM_WORLD);
    int in = -1;
    MPI_Mrecv(&in, 1, MPI_INT, &messages[i], MPI_STATUS_IGNORE);
    CHECK_EQ(in, out[i]);
    MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
  }
  return test_finalize();
}

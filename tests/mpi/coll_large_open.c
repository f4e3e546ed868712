/* Large nonblocking collectives are half done at a checkpoint, because one rank has yet to start them. Their
 * datatype has been freed, and the others have kept testing them.
 * test-ranks: 5 */
#include "mpitest.h"

enum { kCount = 100000, kLate = 3, kOperations = 3 };

static int broadcast[2 * kCount], own[5 * kCount], sums[kCount], exchanged[5 * kCount];

/* Each has its own communicator, since one that has completed somewhere holds the cut for those before it. */
static void start(const MPI_Comm* comms, MPI_Request* requests) {
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(kCount, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Ibcast(broadcast, 1, every_other, kLate, comms[0], &requests[0]);
  MPI_Type_free(&every_other);
  MPI_Iallreduce(own, sums, kCount, MPI_INT, MPI_SUM, comms[1], &requests[1]);
  MPI_Ialltoall(own, kCount, MPI_INT, exchanged, kCount, MPI_INT, comms[2], &requests[2]);
}

int main(void) {
  test_init();
  for (int i = 0; i < 5 * kCount; ++i) own[i] = i + world_rank;
  for (int i = 0; i < 2 * kCount; ++i) broadcast[i] = world_rank == kLate ? i : -1;
  MPI_Comm comms[kOperations];
  for (int i = 0; i < kOperations; ++i) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  MPI_Request requests[kOperations];
  if (world_rank != kLate) start(comms, requests);
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < kOperations && world_rank != kLate; ++i) CHECK(test_stays_open(&requests[i]));
    MPI_Barrier(MPI_COMM_WORLD);
    test_checkpoint();
  }
  if (world_rank == kLate) start(comms, requests);
  MPI_Waitall(kOperations, requests, MPI_STATUSES_IGNORE);

  for (int i = 0; i < 2 * kCount; ++i) CHECK_EQ(broadcast[i], i % 2 == 0 || world_rank == kLate ? i : -1);
  for (int i = 0; i < kCount; ++i) CHECK_EQ(sums[i], 5 * i + 10);
  for (int i = 0; i < 5 * kCount; ++i) CHECK_EQ(exchanged[i], world_rank * kCount + i % kCount + i / kCount);
  for (int i = 0; i < kOperations; ++i) MPI_Comm_free(&comms[i]);
  return test_finalize();
}

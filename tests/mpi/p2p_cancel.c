/* A cancelled receive stays cancelled, an open one can be cancelled later, and no message is lost to either.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kCancelledBefore, kCancelledAfter, kMatchedBefore, kPersistent, kReceives };

static bool wait_says_cancelled(MPI_Request* request) {
  MPI_Status status;
  int cancelled = -1;
  MPI_Wait(request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled;
}

int main(void) {
  test_init();
  int values[kReceives] = {-1, -1, -1, -1};
  MPI_Request requests[kReceives];
  for (int tag = 0; tag < kPersistent; ++tag) {
    MPI_Irecv(&values[tag], 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[tag]);
  }
  MPI_Recv_init(&values[kPersistent], 1, MPI_INT, previous_rank, kPersistent, MPI_COMM_WORLD,
                &requests[kPersistent]);
  MPI_Start(&requests[kPersistent]);
  MPI_Cancel(&requests[kCancelledBefore]);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(&world_rank, 1, MPI_INT, next_rank, kCancelledBefore, MPI_COMM_WORLD);
  MPI_Ssend(&world_rank, 1, MPI_INT, next_rank, kMatchedBefore, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);

  test_checkpoint();
  for (int i = kCancelledAfter; i < kReceives; ++i) MPI_Cancel(&requests[i]);
  for (int i = 0; i < kReceives; ++i) {
    CHECK_EQ(wait_says_cancelled(&requests[i]), i != kMatchedBefore);
    CHECK_EQ(values[i], i == kMatchedBefore ? previous_rank : -1);
  }

  /* The message has waited since before the checkpoint. The cancel may lose the race, but not the message. */
  int value = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, previous_rank, kCancelledBefore, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  if (wait_says_cancelled(&request)) {
    MPI_Recv(&value, 1, MPI_INT, previous_rank, kCancelledBefore, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  CHECK_EQ(value, previous_rank);

  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Start(&requests[kPersistent]);
  MPI_Send(&world_rank, 1, MPI_INT, next_rank, kPersistent, MPI_COMM_WORLD);
  CHECK(!wait_says_cancelled(&requests[kPersistent]));
  CHECK_EQ(values[kPersistent], previous_rank);
  MPI_Request_free(&requests[kPersistent]);
  return test_finalize();
}

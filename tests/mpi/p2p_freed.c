/* An operation runs to its end although the program has freed its request, its datatype or its communicator.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kCount = 50000, kForgottenSend = 0, kForgottenReceive, kFreedObjects };

static int out[2 * kCount];
static int in[kFreedObjects + 1][2 * kCount];

static MPI_Datatype every_other(void) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(kCount, 1, 2, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

static void check_spread(const int* values) {
  for (int i = 0; i < 2 * kCount; ++i) CHECK_EQ(values[i], i % 2 ? 0 : i + previous_rank);
}

int main(void) {
  test_init();
  for (int i = 0; i < 2 * kCount; ++i) out[i] = i + world_rank;
  MPI_Datatype type = every_other();
  MPI_Request forgotten = MPI_REQUEST_NULL;
  MPI_Issend(out, 1, type, next_rank, kForgottenSend, MPI_COMM_WORLD, &forgotten);
  MPI_Request_free(&forgotten);
  MPI_Irecv(in[kForgottenReceive], 1, MPI_INT, previous_rank, kForgottenReceive, MPI_COMM_WORLD, &forgotten);
  MPI_Request_free(&forgotten);

  /* Rank 0 frees the communicator with a receive open; rank 1 sends on it only after the checkpoint. */
  MPI_Comm comm = test_reversed_world();
  MPI_Request open = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    MPI_Irecv(in[kFreedObjects], 1, type, MPI_ANY_SOURCE, kFreedObjects, comm, &open);
    MPI_Comm_free(&comm);
  }
  MPI_Type_free(&type);
  MPI_Type_contiguous(3, MPI_CHAR, &type); /* may take the freed handle's place */

  test_checkpoint();
  MPI_Type_free(&type);
  type = every_other();
  MPI_Recv(in[kForgottenSend], 1, type, previous_rank, kForgottenSend, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  check_spread(in[kForgottenSend]);

  const int first = 11;
  int second = 22;
  MPI_Send(&first, 1, MPI_INT, next_rank, kForgottenReceive, MPI_COMM_WORLD);
  MPI_Sendrecv_replace(&second, 1, MPI_INT, next_rank, kForgottenReceive, previous_rank, kForgottenReceive,
                       MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK_EQ(second, 22);
  CHECK_EQ(in[kForgottenReceive][0], 11);

  if (world_rank == 0) {
    MPI_Status status;
    MPI_Wait(&open, &status);
    CHECK_STATUS(&status, 0, kFreedObjects, type, 1);
    check_spread(in[kFreedObjects]);
  } else {
    MPI_Send(out, 1, type, 1, kFreedObjects, comm);
    MPI_Comm_free(&comm);
  }
  MPI_Type_free(&type);
  test_checkpoint(); /* the forgotten operations have been counted once each, or this never drains */
  return test_finalize();
}

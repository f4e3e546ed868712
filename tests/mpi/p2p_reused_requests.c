/* A receive that takes the place of a finished one has nothing of it, and keeps none of its communicators
 * alive.
 * test-ranks: 2 */
#include "mpitest.h"

/* MPICH can have only 2,048 communicators at once. */
enum { kReceives = 12, kComms = 1200 };

/* Every third is of a derived type. Receive `i` is on `comms[(i + turn) % 2]`. */
static void post(int (*values)[2], MPI_Request* requests, const MPI_Comm* comms, int turn) {
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  for (int i = 0; i < kReceives; ++i) {
    const bool is_derived = i % 3 == turn % 3;
    MPI_Irecv(values[i], is_derived ? 1 : 2, is_derived ? pair : MPI_INT, previous_rank, turn,
              comms[(i + turn) % 2], &requests[i]);
  }
  MPI_Type_free(&pair);
}

static void exchange(const MPI_Comm* comms, int turn, bool with_checkpoint) {
  int values[kReceives][2] = {{0}};
  MPI_Request requests[kReceives];
  MPI_Status statuses[kReceives];
  post(values, requests, comms, turn);
  if (with_checkpoint) test_checkpoint();
  for (int side = 0; side < 2; ++side) {
    for (int i = side; i < kReceives; i += 2)
      MPI_Send((int[]){i, turn}, 2, MPI_INT, next_rank, turn, comms[(i + turn) % 2]);
  }
  MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
  MPI_Waitall(kReceives, requests, statuses);
  for (int i = 0; i < kReceives; ++i) {
    CHECK(values[i][0] == i && values[i][1] == turn && requests[i] == MPI_REQUEST_NULL);
    CHECK_EQ(statuses[i].MPI_TAG, i == 1 ? MPI_ANY_TAG : turn);
  }
}

static void use_many_communicators(bool frees_first) {
  static MPI_Comm comms[kComms];
  static MPI_Request requests[kComms];
  for (int i = 0; i < kComms; ++i) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
  for (int i = 0; i < kComms; ++i) {
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, comms[i], &requests[i]);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, comms[i]);
  }
  for (int i = 0; i < kComms && frees_first; ++i) MPI_Comm_free(&comms[i]);
  MPI_Waitall(kComms, requests, MPI_STATUSES_IGNORE);
  for (int i = 0; i < kComms && !frees_first; ++i) MPI_Comm_free(&comms[i]);
}

int main(void) {
  test_init();
  MPI_Comm comms[2] = {MPI_COMM_WORLD, MPI_COMM_NULL};
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
  for (int turn = 0; turn < 5; ++turn) exchange(comms, turn, turn == 3);
  MPI_Comm_free(&comms[1]);
  for (int round = 0; round < 3; ++round) use_many_communicators(round == 1);
  return test_finalize();
}

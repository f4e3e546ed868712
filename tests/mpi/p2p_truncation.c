/* A message that is too long for its receive is an error of that receive, reported once, when the program
 * asks, and to its communicator's handler. Nothing beyond the buffer is written.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kPostedBefore, kBlocking, kInWaitall, kFits, kMessages };
enum { kSent = 8, kRoom = 3 };

static int errors;
static int last_code;

static void count_error(MPI_Comm* comm, int* code, ...) {
  CHECK(*comm == MPI_COMM_WORLD && *code != MPI_SUCCESS);
  ++errors;
  last_code = *code;
}

static int class_of(int returned) { return test_handled_class(returned, &last_code); }

int main(void) {
  test_init();
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Errhandler_free(&handler);
  const int out[kSent] = {1, 2, 3, 4, 5, 6, 7, 8};
  int in[kMessages][kSent] = {{0}};
  MPI_Request requests[2];
  MPI_Irecv(in[kPostedBefore], kRoom, MPI_INT, previous_rank, kPostedBefore, MPI_COMM_WORLD, &requests[0]);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int tag = 0; tag < kMessages; ++tag) MPI_Send(out, kSent, MPI_INT, next_rank, tag, MPI_COMM_WORLD);

  test_checkpoint();
  CHECK_EQ(errors, 0);
  MPI_Status statuses[2];
  CHECK_EQ(class_of(MPI_Wait(&requests[0], statuses)), MPI_ERR_TRUNCATE);
  CHECK_EQ(errors, 1);
  const int code =
      MPI_Recv(in[kBlocking], kRoom, MPI_INT, MPI_ANY_SOURCE, kBlocking, MPI_COMM_WORLD, statuses);
  CHECK_EQ(class_of(code), MPI_ERR_TRUNCATE);
  CHECK_EQ(errors, 2);

  MPI_Probe(previous_rank, kFits, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Irecv(in[kFits], kSent, MPI_INT, previous_rank, kFits, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(in[kInWaitall], kRoom, MPI_INT, previous_rank, kInWaitall, MPI_COMM_WORLD, &requests[1]);
  CHECK_EQ(class_of(MPI_Waitall(2, requests, statuses)), MPI_ERR_IN_STATUS);
  CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
  CHECK_EQ(test_error_class(statuses[1].MPI_ERROR), MPI_ERR_TRUNCATE);
  CHECK_EQ(errors, 3);
  for (int tag = 0; tag < kMessages; ++tag) CHECK_EQ(in[tag][kRoom], tag == kFits ? out[kRoom] : 0);

  /* A send that fails is not a message either. */
  CHECK_EQ(class_of(MPI_Send(out, 1, MPI_INT, world_size, 0, MPI_COMM_WORLD)), MPI_ERR_RANK);
  CHECK_EQ(class_of(MPI_Isend(out, 1, MPI_INT, 0, -5, MPI_COMM_WORLD, requests)), MPI_ERR_TAG);
  CHECK_EQ(class_of(MPI_Irecv(in, 1, MPI_INT, world_size, 0, MPI_COMM_WORLD, requests)), MPI_ERR_RANK);
  CHECK_EQ(errors, 6);
  test_checkpoint();

  /* The same for a message that no checkpoint has seen. */
  MPI_Isend(out, kSent, MPI_INT, next_rank, 0, MPI_COMM_WORLD, requests);
  CHECK_EQ(class_of(MPI_Recv(in, kRoom, MPI_INT, previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)),
           MPI_ERR_TRUNCATE);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  CHECK_EQ(errors, 7);
  return test_finalize();
}

/* Traffic with MPI_PROC_NULL is not a message for the drain to wait for, and its requests keep their status.
 * test-ranks: 2 */
#include "mpitest.h"

static void check_empty(const MPI_Status* status) {
  CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
}

static void use_blocking_calls(void) {
  int value = 7;
  MPI_Status status;
  MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
  check_empty(&status);
  MPI_Probe(MPI_PROC_NULL, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  check_empty(&status);
  CHECK_EQ(value, 7);

  /* A shift along a line: one end sends to nobody and the other hears from nobody. */
  const int source = world_rank == 0 ? MPI_PROC_NULL : world_rank - 1;
  const int destination = next_rank == 0 ? MPI_PROC_NULL : next_rank;
  MPI_Sendrecv(&world_rank, 1, MPI_INT, destination, 1, &value, 1, MPI_INT, source, 1, MPI_COMM_WORLD,
               &status);
  CHECK_EQ(value, world_rank == 0 ? 7 : source);
  if (world_rank == 0) check_empty(&status);
}

int main(void) {
  test_init();
  use_blocking_calls();
  int value = 7;
  MPI_Request requests[5];
  MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Issend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Send_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[3]);
  MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[4]);
  MPI_Startall(2, &requests[3]);
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);

  test_checkpoint();
  MPI_Status statuses[5];
  int complete = 0;
  MPI_Testall(5, requests, &complete, statuses);
  CHECK(complete);
#ifndef MPICH /* MPICH 4.0 leaves this status unset. */
  check_empty(&statuses[0]);
#endif
  CHECK(message == MPI_MESSAGE_NO_PROC);
  MPI_Mrecv(&value, 1, MPI_INT, &message, statuses);
  check_empty(statuses);
  MPI_Startall(2, &requests[3]);
  MPI_Waitall(2, &requests[3], MPI_STATUSES_IGNORE);
  MPI_Request_free(&requests[3]);
  MPI_Request_free(&requests[4]);
  CHECK_EQ(value, 7);
  use_blocking_calls();
  return test_finalize();
}

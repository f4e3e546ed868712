/* Under MPI_THREAD_MULTIPLE, threads exchange messages, reduce and make objects all at once, while one more
 * waits in a receive for the whole run. Checkpoints come at arbitrary moments.
 * test-ranks: 2
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include <pthread.h>

#include "mpitest.h"

enum { kWorkers = 3, kFarewell = 100, kCount = 3000 };

static MPI_Comm comms[kWorkers];

static void exchange_on_world(int thread, int round) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(1 + round * 97 % kCount, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  char out[kCount];
  char in[kCount];
  test_fill(out, kCount, round + thread);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Issend(out, 1, type, next_rank, thread, MPI_COMM_WORLD, &send);
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Mprobe(MPI_ANY_SOURCE, thread, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 1, type, &message, MPI_STATUS_IGNORE);
  MPI_Type_free(&type);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  CHECK(test_holds(in, 1 + round * 97 % kCount, round + thread));
}

static void* work(void* argument) {
  MPI_Comm* comm = argument;
  for (int round = 0, over = 0; !over; ++round) {
    exchange_on_world((int)(comm - comms), round);
    test_exercise(*comm);
    if (round % 8 == 0) {
      MPI_Comm copy = MPI_COMM_NULL;
      MPI_Comm_dup(*comm, &copy);
      MPI_Comm_free(comm);
      *comm = copy;
    }
    const int over_here = test_storm_over();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(&over_here, &over, 1, MPI_INT, MPI_LOR, *comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Comm_free(comm);
  return NULL;
}

static void* await_farewell(void* unused) {
  int value = -1;
  MPI_Recv(&value, 1, MPI_INT, previous_rank, kFarewell, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK_EQ(value, previous_rank);
  return unused;
}

int main(void) {
  test_init_thread(MPI_THREAD_MULTIPLE);
  for (int i = 0; i < kWorkers; ++i) comms[i] = test_reversed_world();
  test_storm_begin();
  pthread_t threads[kWorkers];
  CHECK_EQ(pthread_create(&threads[0], NULL, await_farewell, NULL), 0);
  for (int i = 1; i < kWorkers; ++i) CHECK_EQ(pthread_create(&threads[i], NULL, work, &comms[i]), 0);
  work(&comms[0]);
  MPI_Send(&world_rank, 1, MPI_INT, next_rank, kFarewell, MPI_COMM_WORLD);
  for (int i = 0; i < kWorkers; ++i) CHECK_EQ(pthread_join(threads[i], NULL), 0);
  return test_finalize();
}

/* late_receiver NAME: the programs of tests/system/replays.py, for two ranks. Rank 0 finishes broadcasts that
 * rank 1 has yet to call. They return at once over TCP, and wait for the receiver on shared memory. */
#include <pthread.h>
#include <string.h>

#include "mpitest.h"

enum { kBytes = 6000 };

static MPI_Comm other;
static char data[kBytes];

static void fill(int seed) { test_fill(data, kBytes, world_rank == 0 ? seed : 0); }

static void broadcast(MPI_Comm comm, int seed) {
  fill(seed);
  MPI_Bcast(data, kBytes, MPI_CHAR, 0, comm);
  CHECK(test_holds(data, kBytes, seed));
}

static void meet_as(int rank) {
  if (world_rank == rank) test_meet();
}

static void open_barrier_between(void) {
  MPI_Request barrier = MPI_REQUEST_NULL;
  meet_as(1);
  broadcast(other, 1);
  MPI_Ibarrier(other, &barrier);
  if (world_rank == 1) MPI_Wait(&barrier, MPI_STATUS_IGNORE);
  broadcast(MPI_COMM_WORLD, 2);
  meet_as(0);
  MPI_Wait(&barrier, MPI_STATUS_IGNORE);
}

static void message_before_nonblocking(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  meet_as(1);
  if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  fill(1);
  MPI_Ibcast(data, kBytes, MPI_CHAR, 0, other, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  meet_as(0);
  if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  CHECK(test_holds(data, kBytes, 1));
}

/* At the second point both have freed one communicator, and rank 0 waits in its replay on the other. */
static void freed_during_a_replay(void) {
  meet_as(1);
  broadcast(other, 1);
  MPI_Comm_free(&other);
  meet_as(1);
  broadcast(MPI_COMM_WORLD, 2);
  for (int i = 0; i < 2 && world_rank == 0; ++i) test_pass();
}

/* It comes to the gate only once that is closed. */
static void* broadcast_behind_the_gate(void* unused) {
  test_meet();
  test_pass();
  broadcast(other, 9);
  return unused;
}

static void second_thread_at_the_gate(void) {
  for (int i = 0; i < 2; ++i) meet_as(1);
  for (int seed = 1; seed < 4; ++seed) broadcast(other, seed);
  if (world_rank == 1) return broadcast(other, 9);
  pthread_t second;
  CHECK_EQ(pthread_create(&second, NULL, broadcast_behind_the_gate, NULL), 0);
  CHECK_EQ(pthread_join(second, NULL), 0);
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  const bool has_threads = strcmp(argv[1], "second_thread_at_the_gate") == 0;
  test_init_thread(has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
  MPI_Comm_dup(MPI_COMM_WORLD, &other);
  test_exercise(other);
  if (strcmp(argv[1], "open_barrier_between") == 0) open_barrier_between();
  if (strcmp(argv[1], "message_before_nonblocking") == 0) message_before_nonblocking();
  if (strcmp(argv[1], "freed_during_a_replay") == 0) freed_during_a_replay();
  if (has_threads) second_thread_at_the_gate();
  return test_finalize();
}

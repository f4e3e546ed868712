/* Two threads reduce on two communicators, and each rank is slow on a different one. So each rank mostly has
 * a thread inside a collective that waits for the peer's other thread, which a checkpoint must leave running.
 * test-ranks: 2 */
#include <pthread.h>
#include <time.h>

#include "mpitest.h"

static MPI_Comm comms[2];

static void* reduce(void* argument) {
  MPI_Comm* comm = argument;
  const struct timespec computing = {.tv_nsec = 3000000};
  for (int round = 0, all[2] = {0, 0}; all[0] == 0; ++round) {
    if (comm - comms == world_rank) CHECK_EQ(nanosleep(&computing, NULL), 0);
    const int own[2] = {test_storm_over(), round};
    MPI_Allreduce(own, all, 2, MPI_INT, MPI_SUM, *comm);
    CHECK_EQ(all[1], 2LL * round);
  }
  return NULL;
}

int main(void) {
  test_init_thread(MPI_THREAD_MULTIPLE);
  for (int i = 0; i < 2; ++i) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  test_storm_begin();
  pthread_t thread = 0;
  CHECK_EQ(pthread_create(&thread, NULL, reduce, &comms[1]), 0);
  reduce(&comms[0]);
  CHECK_EQ(pthread_join(thread, NULL), 0);
  for (int i = 0; i < 2; ++i) MPI_Comm_free(&comms[i]);
  return test_finalize();
}

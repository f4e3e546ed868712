/* A second thread waits inside a collective for a straggler. The first has left an earlier one on the same
 * communicator, and makes no MPI call until the second has ended.
 * test-ranks: 2 */
#include <pthread.h>

#include "mpitest.h"

static void* sum_ranks(void* unused) {
  int sum = world_rank + 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQ(sum, 3);
  return unused;
}

static void* pass_and_sum(void* unused) {
  test_pass();
  test_pass();
  return sum_ranks(unused);
}

int main(void) {
  test_init_thread(MPI_THREAD_MULTIPLE);
  test_exercise(MPI_COMM_WORLD);
  for (int i = 0; i < 2 && world_rank == 1; ++i) test_checkpoint();
  int value = world_rank == 0 ? 42 : 0;
  MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
  CHECK_EQ(value, 42);
  value = 0;
  pthread_t second;
  CHECK_EQ(pthread_create(&second, NULL, world_rank == 0 ? pass_and_sum : sum_ranks, NULL), 0);
  CHECK_EQ(pthread_join(second, NULL), 0);
  return test_finalize();
}

/* Like worker, with messages so large that MPI moves them by RDMA, or by reading its peer's memory. Every
 * rank passes at least one on before its point, and one after it is released. */
#include <stdlib.h>
#include <time.h>

#include "mpitest.h"

enum { kBytes = 512 << 10 };

static void pass_round(char* sent, char* received, int step) {
  test_fill(sent, kBytes, step * world_size + world_rank);
  MPI_Sendrecv(sent, kBytes, MPI_CHAR, next_rank, 0, received, kBytes, MPI_CHAR, previous_rank, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK(test_holds(received, kBytes, step * world_size + previous_rank));
}

int main(void) {
  test_init();
  char* sent = test_allocate(kBytes);
  char* received = test_allocate(kBytes);
  const struct timespec computing = {.tv_nsec = 100000000};
  int step = 0;
  pass_round(sent, received, step++);
  for (test_storm_begin(); test_storm_lasts(); ++step) {
    CHECK_EQ(nanosleep(&computing, NULL), 0);
    pass_round(sent, received, step % 1000);
  }
  pass_round(sent, received, 0);
  free(sent);
  free(received);
  return test_finalize();
}

/* worker [MIB]: a job for scenario tests. It passes numbered messages round a ring, with one always in
 * flight, and reduces them, from its only point until it is released. Each rank also keeps MIB of checked
 * memory. */
#include <stdlib.h>
#include <time.h>

#include "mpitest.h"

int main(int argc, char** argv) {
  test_init();
  const size_t bytes = argc > 1 ? strtoul(argv[1], NULL, 10) << 20 : 4096;
  char* memory = test_allocate(bytes);
  test_fill(memory, bytes, world_rank);

  test_storm_begin();
  const struct timespec computing = {.tv_nsec = 1000000};
  for (long step = 0; test_storm_lasts(); ++step) {
    const long sent = step * world_size + world_rank;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(&sent, 1, MPI_LONG, next_rank, 0, MPI_COMM_WORLD, &request);
    CHECK_EQ(nanosleep(&computing, NULL), 0);
    long sum = 0;
    MPI_Allreduce(&step, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, step * world_size);
    long received = -1;
    MPI_Recv(&received, 1, MPI_LONG, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(received, step * world_size + previous_rank);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  CHECK(test_holds(memory, bytes, world_rank));
  free(memory);
  return test_finalize();
}

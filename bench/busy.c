/* busy WAY: rank 1 makes no MPI call from its first point until it is released, and spends the time as named.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "figure.h"

static _Atomic bool over;

static void* watch(void* unused) {
  while (!test_storm_over()) usleep(10000);
  over = true;
  return unused;
}

static void allocate(void) {
  void* volatile block = malloc(4096);
  free(block);
}

int main(int argc, char** argv) {
  test_init_thread(MPI_THREAD_FUNNELED);
  CHECK_EQ(argc, 2);
  const char* way = world_rank == 1 ? argv[1] : "mpi";
  const bool allocates = strcmp(way, "malloc") == 0;
  const bool sleeps = strcmp(way, "sleep") == 0;
  const bool calls_mpi = strcmp(way, "mpi") == 0;
  test_storm_begin();
  pthread_t watcher;
  CHECK_EQ(pthread_create(&watcher, NULL, watch, NULL), 0);
  for (bool joins = strcmp(way, "join") == 0; !joins && !over;) {
    int found = 0;
    if (allocates) allocate();
    if (sleeps) sleep(2);
    if (calls_mpi) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  pthread_join(watcher, NULL);
  return test_finalize();
}

/* The thread level and the main thread stay what they were, MPI_Wtime goes on, and under
 * MPI_THREAD_SERIALIZED a thread other than the main one may be the one that waits inside MPI.
 * test-ranks: 2
 * test-env: LEVEL=serialized
 * test-also-with: LEVEL=single | LEVEL=funneled */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mpitest.h"

static int provided;

static void check_level(bool is_main) {
  int answer = -1;
  MPI_Query_thread(&answer);
  CHECK_EQ(answer, provided);
  MPI_Is_thread_main(&answer);
  CHECK_EQ(answer, is_main);
  MPI_Initialized(&answer);
  CHECK(answer);
}

static void wait_over_checkpoint(void) {
  const double before = MPI_Wtime();
  if (world_rank == 0) {
    test_checkpoint();
  } else {
    test_pass();
  }
  test_exercise(MPI_COMM_WORLD);
  CHECK(MPI_Wtime() > before);
}

static void* second_thread(void* unused) {
  wait_over_checkpoint();
  check_level(false);
  return unused;
}

int main(void) {
  const char* name = getenv("LEVEL");
  int level = MPI_THREAD_SERIALIZED;
  if (name != NULL && strcmp(name, "single") == 0) level = MPI_THREAD_SINGLE;
  if (name != NULL && strcmp(name, "funneled") == 0) level = MPI_THREAD_FUNNELED;
  test_init_thread(level);
  MPI_Query_thread(&provided);
  CHECK_EQ(provided, level);
  if (level == MPI_THREAD_SERIALIZED) {
    pthread_t thread = 0;
    CHECK_EQ(pthread_create(&thread, NULL, second_thread, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
  } else {
    wait_over_checkpoint();
  }
  check_level(true);
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}

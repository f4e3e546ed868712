/* A checkpoint that falls during a short command waits for it, rather than being refused.
 * test-ranks: 2 */
#include <stdlib.h>
#include <time.h>

#include "mpitest.h"

int main(void) {
  test_init();
  unsetenv("LD_PRELOAD");
  test_storm_begin();
  const struct timespec computing = {.tv_nsec = 20000000};
  while (test_storm_lasts()) {
    if (world_rank == 1) CHECK_EQ(system("sleep 0.1"), 0);
    nanosleep(&computing, NULL);
  }
  return test_finalize();
}

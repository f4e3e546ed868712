/* Ranks spend nearly all their time in nested sections, some of which hold a collective. No checkpoint is cut
 * inside one, and checkpoints are still taken.
 * test-ranks: 3
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include <ckptpmpi/ckptpmpi.h>
#include <stdatomic.h>
#include <time.h>

#include "mpitest.h"

static atomic_bool inside;
static atomic_int cuts;

static void at_cut(void* unused) {
  (void)unused;
  CHECK(!inside);
  ++cuts;
}

static void compute(void) {
  const struct timespec computing = {.tv_nsec = 1000000L * (1 + world_rank)};
  CHECK_EQ(nanosleep(&computing, NULL), 0);
}

int main(void) {
  test_init();
  CHECK_EQ(ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, at_cut, NULL), 0);
  test_storm_begin();
  for (int round = 0; test_storm_lasts(); ++round) {
    CHECK_EQ(ckpt_section_begin(), 0);
    inside = true;
    CHECK_EQ(ckpt_section_begin(), 0);
    compute();
    CHECK_EQ(ckpt_section_end(), 0);
    if (round % 2) test_exercise(MPI_COMM_WORLD);
    compute();
    inside = false;
    CHECK_EQ(ckpt_section_end(), 0);
  }
  const int before = cuts;
  if (test_checkpoint() != TEST_PLAIN) CHECK(before >= 2 && cuts > before);
  return test_finalize();
}

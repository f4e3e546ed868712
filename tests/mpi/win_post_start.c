/* Post/start epochs in each state at a checkpoint: posted only, started, completed but not waited for, and
 * with ranks that wait inside MPI_Win_wait and MPI_Win_start. Then at arbitrary moments.
 * test-ranks: 3 */
#include "mpitest.h"

enum { kPostedOnly, kStarted, kCompleted, kWindows };

static MPI_Win wins[kWindows];
static int cells[kWindows][16];
static MPI_Group origin, target;
static const int kOne = 1;

static void add_one(int w) { MPI_Accumulate(&kOne, 1, MPI_INT, next_rank, 0, 1, MPI_INT, MPI_SUM, wins[w]); }

static void start_and_add(int w) {
  MPI_Win_start(target, 0, wins[w]);
  add_one(w);
}

static void epochs_in_each_state(void) {
  for (int w = 0; w < kWindows; ++w) MPI_Win_post(origin, 0, wins[w]);
  start_and_add(kStarted);
  start_and_add(kCompleted);
  MPI_Win_complete(wins[kCompleted]);
  MPI_Barrier(MPI_COMM_WORLD);

  test_checkpoint();
  int done = 0;
  while (!done) MPI_Win_test(wins[kCompleted], &done);
  for (int w = kPostedOnly; w <= kStarted; ++w) {
    MPI_Win_test(wins[w], &done);
    CHECK(!done);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  start_and_add(kPostedOnly);
  add_one(kStarted);
  for (int w = kPostedOnly; w <= kStarted; ++w) {
    MPI_Win_complete(wins[w]);
    MPI_Win_wait(wins[w]);
  }
  for (int w = 0; w < kWindows; ++w) CHECK_EQ(cells[w][0], w == kStarted ? 2 : 1);
}

static void whole_epoch(int expected) {
  MPI_Win_post(origin, 0, wins[0]);
  start_and_add(0);
  MPI_Win_complete(wins[0]);
  MPI_Win_wait(wins[0]);
  CHECK_EQ(cells[0][0], expected);
}

int main(void) {
  test_init();
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &previous_rank, &origin);
  MPI_Group_incl(world, 1, &next_rank, &target);
  MPI_Group_free(&world);
  for (int w = 0; w < kWindows; ++w)
    MPI_Win_create(cells[w], sizeof cells[w], sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &wins[w]);
  epochs_in_each_state();
  MPI_Barrier(MPI_COMM_WORLD);

  /* Rank 1 waits for rank 0 to complete, and rank 2 for it to post. */
  if (world_rank == 0) {
    test_checkpoint();
  } else {
    test_pass();
  }
  whole_epoch(2);

  test_storm_begin();
  for (int expected = 3; expected % 8 != 0 || test_storm_lasts(); ++expected) whole_epoch(expected);
  for (int w = 0; w < kWindows; ++w) MPI_Win_free(&wins[w]);
  MPI_Group_free(&origin);
  MPI_Group_free(&target);
  return test_finalize();
}

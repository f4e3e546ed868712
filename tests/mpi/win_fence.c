/* Operations of a fence epoch that is open at a checkpoint take effect exactly once.
 * test-ranks: 3
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "mpitest.h"

enum { kConstant, kSum, kPut, kStrided, kCount = 10000, kCells = kStrided + 2 * kCount };

static void one_epoch(MPI_Win win, const int* cells, int round, bool checkpoint) {
  static int out[kCount];
  for (int i = 0; i < kCount; ++i) out[i] = i + round;
  const int one = 1;
  int fetched = -1;
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(kCount, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
  MPI_Put(out, kCount, MPI_INT, next_rank, kStrided, 1, every_other, win);
  MPI_Type_free(&every_other);
  MPI_Get(&fetched, 1, MPI_INT, previous_rank, kConstant, 1, MPI_INT, win);
  for (int rank = 0; rank < world_size; ++rank)
    MPI_Accumulate(&one, 1, MPI_INT, rank, kSum, 1, MPI_INT, MPI_SUM, win);
  if (checkpoint) {
    MPI_Barrier(MPI_COMM_WORLD);
    test_checkpoint();
  }
  MPI_Put(&round, 1, MPI_INT, next_rank, kPut, 1, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  CHECK_EQ(fetched, 100 + previous_rank);
  CHECK_EQ(cells[kSum], (round + 1LL) * world_size);
  CHECK_EQ(cells[kPut], round);
  for (int i = 0; i < 2 * kCount; ++i) CHECK_EQ(cells[kStrided + i], i % 2 ? 0 : i / 2 + round);
}

int main(void) {
  test_init();
  static int cells[kCells];
  cells[kConstant] = 100 + world_rank;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  one_epoch(win, cells, 0, true);
  test_storm_begin();
  for (int round = 1; test_storm_lasts(); ++round) one_epoch(win, cells, round, false);
  MPI_Win_free(&win);
  return test_finalize();
}

/* Ranks raise two shared counters, one under an exclusive lock and one atomically, while windows come and go.
 * Checkpoints come at arbitrary moments, and no step may be lost or repeated.
 * test-ranks: 3 */
#include "mpitest.h"

enum { kCells = 16, kStepsPerRound = 10 };

static void raise_under_lock(MPI_Win win) {
  long value = -1;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
  MPI_Get(&value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win);
  MPI_Win_flush(1, win);
  ++value;
  MPI_Put(&value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win);
  MPI_Win_unlock(1, win);
}

static long add_atomically(long amount, MPI_Win win) {
  long before = -1;
  MPI_Fetch_and_op(&amount, &before, MPI_LONG, 0, 0, MPI_SUM, win);
  MPI_Win_flush_local(0, win);
  return before;
}

static MPI_Win make_counter(long** cells) {
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(kCells * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, cells, &win);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, win);
  (*cells)[0] = 0;
  MPI_Win_unlock(world_rank, win);
  MPI_Barrier(MPI_COMM_WORLD);
  return win;
}

int main(void) {
  test_init();
  long* cells = NULL;
  MPI_Win atomic = make_counter(&cells);
  MPI_Win_lock_all(0, atomic);
  test_storm_begin();
  for (long round = 1; test_storm_lasts(); ++round) {
    MPI_Win locked = make_counter(&cells);
    for (int step = 0; step < kStepsPerRound; ++step) {
      raise_under_lock(locked);
      add_atomically(1, atomic);
    }
    MPI_Win_flush_all(atomic);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(add_atomically(0, atomic), round * kStepsPerRound * world_size);
    MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, locked);
    CHECK_EQ(cells[0], world_rank == 1 ? kStepsPerRound * world_size : 0);
    MPI_Win_unlock(world_rank, locked);
    MPI_Win_free(&locked);
  }
  MPI_Win_unlock_all(atomic);
  MPI_Win_free(&atomic);
  return test_finalize();
}

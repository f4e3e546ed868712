/* Passive epochs stay open over a checkpoint, with their operations and requests. An exclusive lock still
 * excludes, and a peer that waits for it neither holds the checkpoint up nor gets in early.
 * test-ranks: 3 */
#include "mpitest.h"

enum { kSum, kPut, kConstant, kGuarded, kCells = 64 };

static MPI_Win make_window(int** cells) {
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(kCells * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, cells, &win);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank, 0, win);
  for (int i = 0; i < kCells; ++i) (*cells)[i] = i == kConstant ? 100 + world_rank : 0;
  MPI_Win_unlock(world_rank, win);
  MPI_Barrier(MPI_COMM_WORLD);
  return win;
}

static void open_epochs(void) {
  int* cells[2];
  MPI_Win wins[2] = {make_window(&cells[0]), make_window(&cells[1])};
  MPI_Win_lock_all(0, wins[0]);
  MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, wins[1]);
  const int one = 1;
  int got[2][2];
  MPI_Request requests[2][4];
  for (int i = 0; i < 2; ++i) {
    MPI_Rput(&world_rank, 1, MPI_INT, next_rank, kPut, 1, MPI_INT, wins[i], &requests[i][0]);
    MPI_Rget(&got[i][0], 1, MPI_INT, next_rank, kConstant, 1, MPI_INT, wins[i], &requests[i][1]);
    MPI_Raccumulate(&one, 1, MPI_INT, next_rank, kSum, 1, MPI_INT, MPI_SUM, wins[i], &requests[i][2]);
    MPI_Rget_accumulate(&one, 1, MPI_INT, &got[i][1], 1, MPI_INT, next_rank, kSum, 1, MPI_INT, MPI_SUM,
                        wins[i], &requests[i][3]);
  }
  MPI_Barrier(MPI_COMM_WORLD);

  test_checkpoint();
  for (int i = 0; i < 2; ++i) {
    MPI_Waitall(4, requests[i], MPI_STATUSES_IGNORE);
    CHECK(got[i][0] == 100 + next_rank && got[i][1] == 1);
    MPI_Fetch_and_op(&one, &got[i][1], MPI_INT, next_rank, kSum, MPI_SUM, wins[i]);
    MPI_Win_flush(next_rank, wins[i]);
    CHECK_EQ(got[i][1], 2);
  }
  MPI_Win_unlock_all(wins[0]);
  MPI_Win_unlock(next_rank, wins[1]);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < 2; ++i) {
    MPI_Win_lock(MPI_LOCK_SHARED, world_rank, 0, wins[i]);
    CHECK(cells[i][kSum] == 3 && cells[i][kPut] == previous_rank);
    MPI_Win_unlock(world_rank, wins[i]);
    MPI_Win_free(&wins[i]);
  }
}

static void put_guarded(int value, MPI_Win win) {
  MPI_Put(&value, 1, MPI_INT, 1, kGuarded, 1, MPI_INT, win);
  MPI_Win_flush(1, win);
}

/* Rank 2 holds rank 1's lock, rank 0 waits for it, and rank 1 waits in a receive. */
static void contended_lock(void) {
  int* cells = NULL;
  MPI_Win win = make_window(&cells);
  if (world_rank == 2) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    put_guarded(1, win);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 2) {
    test_checkpoint();
    put_guarded(2, win);
    MPI_Win_unlock(1, win);
  } else if (world_rank == 0) {
    test_pass();
    int seen = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Get(&seen, 1, MPI_INT, 1, kGuarded, 1, MPI_INT, win);
    MPI_Win_unlock(1, win);
    CHECK_EQ(seen, 2);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else {
    test_pass();
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Win_free(&win);
}

int main(void) {
  test_init();
  open_epochs();
  contended_lock();
  return test_finalize();
}

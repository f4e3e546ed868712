/* A window may begin at any address, and each rank has its own unit. Plain MPICH 4.0 misplaces these
 * accesses.
 * test-ranks: 3
 * test-modes: continue restart cross */
#include "mpitest.h"

enum { kCells = 16 };

int main(void) {
  test_init();
  _Alignas(64) int cells[kCells] = {0};
  const int step = 1 + world_rank;
  int* const base = cells + world_rank;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(base, 10 * sizeof(int), step * (int)sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  const int own = 100 + world_rank;
  const int zero = 0;
  int old = -1;
  int fetched = -1;
  MPI_Win_fence(0, win);
  MPI_Put(&own, 1, MPI_INT, next_rank, 0, 1, MPI_INT, win);
  test_checkpoint();
  MPI_Accumulate(&own, 1, MPI_INT, next_rank, 1, 1, MPI_INT, MPI_SUM, win);
  if (world_rank == 0) MPI_Put(&own, 1, MPI_INT, next_rank, 3, 1, MPI_INT, win);
  MPI_Win_fence(0, win);
  MPI_Get(&fetched, 1, MPI_INT, next_rank, 1, 1, MPI_INT, win);
  MPI_Win_fence(0, win);
  CHECK_EQ(fetched, own);
  for (int i = 0; i < kCells; ++i) {
    const int place = i - world_rank;
    const bool is_written = place == 0 || place == step || (world_rank == 1 && place == 3 * step);
    CHECK_EQ(cells[i], is_written ? 100 + previous_rank : 0);
  }
  MPI_Win_fence(0, win);
  MPI_Compare_and_swap(&zero, &own, &old, MPI_INT, next_rank, 1, win);
  MPI_Win_fence(0, win);
  CHECK(old == own && base[step] == 0);
  MPI_Win_free(&win);
  return test_finalize();
}

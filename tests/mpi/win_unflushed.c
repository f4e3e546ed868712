/* Accesses to the program's own memory are open at a checkpoint, and their target has no request open and has
 * made no MPI call since.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kCells = 400, kRounds = 2 };

int main(void) {
  test_init();
  static int exposed[kCells], own[kCells];
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  for (int round = 1; round <= kRounds; ++round) {
    for (int i = 0; i < kCells; ++i) exposed[i] = own[i] = round * (world_rank + 1) * i;
    MPI_Win_fence(0, win);
    for (int i = 0; i < kCells && world_rank == 0; i += 2) {
      MPI_Put(&own[i], 1, MPI_INT, 1, i, 1, MPI_INT, win);
      MPI_Get(&own[i + 1], 1, MPI_INT, 1, i + 1, 1, MPI_INT, win);
    }
    test_checkpoint();
    MPI_Win_fence(0, win);
    for (int i = 0; i < kCells; ++i) CHECK_EQ((world_rank == 0 ? own : exposed)[i], round * (i % 2 + 1) * i);
  }
  MPI_Win_free(&win);
  return test_finalize();
}

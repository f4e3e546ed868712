/* A mutex made of MPI_Compare_and_swap, sums of a Fortran type among many others, and a window's hints.
 * Open MPI 4.1 by itself crashes in the swap.
 * test-ranks: 3
 * test-modes: continue restart cross */
#include <sched.h>
#include <string.h>

#include "mpitest.h"

enum { kCells = 16, kFree = -1 };

static long swap_owner(long expected, long wanted, MPI_Win win) {
  long found = 0;
  MPI_Compare_and_swap(&wanted, &expected, &found, MPI_LONG, 0, 0, win);
  MPI_Win_flush(0, win);
  return found;
}

int main(void) {
  test_init();
  /* MPICH numbers its later types in another way. */
  MPI_Datatype others[40];
  for (int i = 0; i < LENGTH(others); ++i) MPI_Type_contiguous(3, MPI_CHAR, &others[i]);
  MPI_Datatype real8 = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_real(15, 300, &real8);

  long* owner = NULL;
  double* sums = NULL;
  MPI_Win mutex = MPI_WIN_NULL;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(kCells * sizeof *owner, sizeof *owner, MPI_INFO_NULL, MPI_COMM_WORLD, &owner, &mutex);
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "accumulate_ordering", "none");
  MPI_Info_set(info, "unheard_of", "yes");
  MPI_Win_allocate(kCells * sizeof *sums, sizeof *sums, info, MPI_COMM_WORLD, &sums, &win);
  MPI_Win_set_info(win, info);
  MPI_Info_free(&info);
  *owner = kFree;
  *sums = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_lock_all(0, mutex);
  MPI_Win_lock_all(0, win);

  test_storm_begin();
  long rounds = 0;
  do {
    while (swap_owner(kFree, world_rank, mutex) != kFree) sched_yield();
    const double one = 1;
    MPI_Accumulate(&one, 1, real8, next_rank, 0, 1, real8, MPI_SUM, win);
    MPI_Win_flush(next_rank, win);
    CHECK_EQ(swap_owner(world_rank, kFree, mutex), world_rank);
    ++rounds;
  } while (test_storm_lasts());
  MPI_Win_sync(win);
  CHECK(*sums == (double)rounds);

  char ordering[16] = "";
  int found = 0;
  MPI_Win_get_info(win, &info);
  MPI_Info_get(info, "accumulate_ordering", sizeof ordering - 1, ordering, &found);
  CHECK(found && strcmp(ordering, "none") == 0);
  MPI_Info_get(info, "unheard_of", sizeof ordering - 1, ordering, &found);
  CHECK(!found);
  MPI_Info_free(&info);
  MPI_Win_unlock_all(win);
  MPI_Win_unlock_all(mutex);
  MPI_Win_free(&win);
  MPI_Win_free(&mutex);
  return test_finalize();
}

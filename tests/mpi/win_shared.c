/* Ranks load and store through pointers into each other's shared memory, which they took before any
 * checkpoint. Stores made after a checkpoint are not in its image.
 * test-ranks: 3 */
#include "mpitest.h"

enum { kLayouts = 2 };

static MPI_Win wins[kLayouts];
static long* parts[kLayouts][3];

/* Rank 1 has no part of its own. */
static MPI_Aint bytes_of(int rank) { return rank == 1 ? 0 : (MPI_Aint)sizeof(long) * (1000 + rank); }

static void synchronise(void) {
  for (int i = 0; i < kLayouts; ++i) MPI_Win_sync(wins[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kLayouts; ++i) MPI_Win_sync(wins[i]);
}

static void make_window(int layout) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "alloc_shared_noncontig", layout == 1 ? "true" : "false");
  long* own = NULL;
  MPI_Win_allocate_shared(bytes_of(world_rank), sizeof(long), info, MPI_COMM_WORLD, &own, &wins[layout]);
  MPI_Info_free(&info);
  if (layout == 1 && world_rank == 1) CHECK(own == NULL);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, wins[layout]);
  for (int rank = 0; rank < 3; rank += 2) {
    MPI_Aint bytes = 0;
    int unit = 0;
    MPI_Win_shared_query(wins[layout], rank, &bytes, &unit, &parts[layout][rank]);
    CHECK(bytes >= bytes_of(rank) && unit == sizeof(long));
    parts[layout][rank][world_rank] = 0;
  }
}

static void count_up(long step) {
  for (int i = 0; i < 2 * kLayouts; ++i) ++parts[i / 2][i % 2 ? 2 : 0][world_rank];
  synchronise();
  for (int i = 0; i < 2 * kLayouts; ++i) CHECK_EQ(parts[i / 2][i % 2 ? 2 : 0][next_rank], step);
  synchronise();
}

int main(void) {
  test_init();
  for (int layout = 0; layout < kLayouts; ++layout) make_window(layout);
  CHECK(parts[0][2] == parts[0][0] + 1000);
  long step = 0;
  count_up(++step);
  test_save();
  count_up(++step);
  test_crash();
  test_storm_begin();
  do {
    count_up(++step);
  } while (test_storm_lasts());

  for (int layout = 0; layout < kLayouts; ++layout) {
    MPI_Aint bytes = 0;
    int unit = 0;
    long* part = NULL;
    MPI_Win_shared_query(wins[layout], MPI_PROC_NULL, &bytes, &unit, &part);
    CHECK(part == parts[layout][0]);
    long value = -1;
    MPI_Get(&value, 1, MPI_LONG, 2, 1, 1, MPI_LONG, wins[layout]);
    MPI_Win_unlock_all(wins[layout]);
    CHECK_EQ(value, step);
    MPI_Win_free(&wins[layout]);
  }
  return test_finalize();
}

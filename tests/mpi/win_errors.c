/* A call outside its epoch is an error after a restart as before it, and leaves the window usable.
 * test-mpi: mpich
 * test-ranks: 2 */
#include "mpitest.h"

static MPI_Win win;
static int fetched;

static int get(void) {
  return test_error_class(MPI_Get(&fetched, 1, MPI_INT, next_rank, 0, 1, MPI_INT, win));
}

int main(void) {
  test_init();
  _Alignas(64) int exposed = 10 + world_rank;
  MPI_Win_create(&exposed, sizeof exposed, sizeof exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
  CHECK_EQ(get(), MPI_ERR_RMA_SYNC);

  MPI_Win_fence(0, win);
  MPI_Win_lock(MPI_LOCK_SHARED, next_rank, MPI_MODE_NOCHECK, win);
  test_checkpoint();
  CHECK_EQ(test_error_class(MPI_Win_free(&win)), MPI_ERR_RMA_SYNC);
  MPI_Win_unlock(next_rank, win);
  CHECK_EQ(get(), MPI_ERR_RMA_SYNC);

  MPI_Group all = MPI_GROUP_NULL;
  MPI_Win_get_group(win, &all);
  MPI_Win_post(all, 0, win);
  MPI_Win_start(all, 0, win);
  CHECK_EQ(get(), MPI_SUCCESS);
  CHECK_EQ(test_error_class(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, win)), MPI_ERR_RMA_SYNC);
  CHECK_EQ(test_error_class(MPI_Win_free(&win)), MPI_ERR_RMA_SYNC);
  MPI_Win_complete(win);
  MPI_Win_wait(win);
  CHECK_EQ(fetched, 10 + next_rank);
  MPI_Group_free(&all);
  CHECK_EQ(MPI_Win_free(&win), MPI_SUCCESS);
  return test_finalize();
}

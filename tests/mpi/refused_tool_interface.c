/* MPI_T works. A checkpoint is refused by its name while it is in use, and is taken again afterwards.
 * test-ranks: 2 */
#include "mpitest.h"

static void bind_variables_to(MPI_Win win) {
  MPI_T_pvar_session session;
  int variables = 0;
  CHECK(MPI_T_pvar_session_create(&session) == MPI_SUCCESS && MPI_T_pvar_get_num(&variables) == MPI_SUCCESS);
  for (int index = 0; index < variables; ++index) {
    int binding = MPI_T_BIND_NO_OBJECT;
    MPI_T_pvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &binding, NULL, NULL, NULL);
    MPI_T_pvar_handle handle;
    int count = 0;
    if (binding != MPI_T_BIND_MPI_WIN) continue;
    CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, &win, &handle, &count), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_free(session, &handle), MPI_SUCCESS);
  }
  CHECK_EQ(MPI_T_pvar_session_free(&session), MPI_SUCCESS);
}

int main(void) {
  test_init();
  static double exposed;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  int provided = 0;
  int variables = 0;
  if (world_rank == 1) CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
  test_checkpoint_refused("MPI_T_init_thread");
  if (world_rank == 1) {
    CHECK_EQ(MPI_T_cvar_get_num(&variables), MPI_SUCCESS);
    CHECK(variables > 0);
    bind_variables_to(win);
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
  }
  MPI_Win_free(&win);
  test_exercise(MPI_COMM_WORLD);
  test_checkpoint();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}

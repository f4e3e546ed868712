/* MPI_T works. A checkpoint is refused by its name while it is in use, and is taken again afterwards.
 * test-ranks: 2 */
#include "mpitest.h"

int main(void) {
  test_init();
  int provided = 0;
  int variables = 0;
  if (world_rank == 1) CHECK_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
  test_checkpoint_refused("MPI_T_init_thread");
  if (world_rank == 1) {
    CHECK_EQ(MPI_T_cvar_get_num(&variables), MPI_SUCCESS);
    CHECK(variables > 0);
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
  }
  test_exercise(MPI_COMM_WORLD);
  test_checkpoint();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}

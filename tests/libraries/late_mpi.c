/* A whole MPI program in a library, for an interpreter that knows nothing of MPI to open. */
#include "mpitest.h"

int run(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  test_storm_begin();
  do {
    test_exercise(comm);
  } while (test_storm_lasts());
  MPI_Comm_free(&comm);
  return test_finalize();
}

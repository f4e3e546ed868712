/* The helpers that call MPI. They are apart so that a Fortran program imports no C function of MPI. */
#include "mpitest.h"

static void begin_in_world(void) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  test_begin(rank, size);
}

void test_init(void) {
  CHECK_EQ(MPI_Init(NULL, NULL), MPI_SUCCESS);
  begin_in_world();
}

void test_init_thread(int level) {
  int provided = -1;
  CHECK_EQ(MPI_Init_thread(NULL, NULL, level, &provided), MPI_SUCCESS);
  CHECK(provided >= level);
  begin_in_world();
}

int test_finalize(void) {
  CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
  test_end();
  return 0;
}

bool test_storm_lasts(void) {
  const int over_here = test_storm_over();
  int over = 0;
  MPI_Allreduce(&over_here, &over, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
  return !over;
}

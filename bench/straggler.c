/* straggler CALL: rank 1 computes until it is released, while rank 0 waits for it in CALL. With "none" there
 * is no straggler, and both reduce in a loop. */
#include <string.h>

#include "figure.h"

int main(int argc, char** argv) {
  test_init();
  CHECK_EQ(argc, 2);
  const char* call = argv[1];
  test_exercise(MPI_COMM_WORLD);
  test_storm_begin();
  if (strcmp(call, "none") == 0) {
    while (test_storm_lasts()) continue;
  }
  while (world_rank == 1 && !test_storm_over()) continue;

  double values[2] = {1, 1};
  MPI_Comm copy = MPI_COMM_NULL;
  if (strcmp(call, "Barrier") == 0) MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(call, "Bcast") == 0) MPI_Bcast(values, 1, MPI_DOUBLE, 1, MPI_COMM_WORLD);
  if (strcmp(call, "Allreduce") == 0)
    MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (strcmp(call, "Reduce") == 0) MPI_Reduce(values, &values[1], 1, MPI_DOUBLE, MPI_SUM, 1, MPI_COMM_WORLD);
  if (strcmp(call, "Comm_dup") == 0) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  return test_finalize();
}

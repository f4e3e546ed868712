/* A datatype with a count beyond an int. Open MPI 4 cannot make one: see tests/system/another_mpi.py.
 * test-ranks: 2
 * test-modes: plain continue restart
 * test-mpi-version: 4 */
#include "mpitest.h"

static const MPI_Count kBeyondInt = 3000000000;

int main(void) {
  test_init();
  MPI_Datatype huge = MPI_DATATYPE_NULL;
  MPI_Type_contiguous_c(kBeyondInt, MPI_SHORT, &huge);

  test_checkpoint();
  MPI_Count size = 0;
  MPI_Type_size_c(huge, &size);
  CHECK_EQ(size, 2 * kBeyondInt);
  MPI_Count counts[4];
  int combiner = -1;
  MPI_Type_get_envelope_c(huge, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
  CHECK(combiner == MPI_COMBINER_CONTIGUOUS && counts[2] == 1 && counts[3] == 1);
  MPI_Datatype element = MPI_DATATYPE_NULL;
  MPI_Type_get_contents_c(huge, 0, 0, 1, 1, NULL, NULL, &size, &element);
  CHECK(size == kBeyondInt && element == MPI_SHORT);
  MPI_Type_free(&huge);
  return test_finalize();
}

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

MPI_Comm test_reversed_world(void) {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
  return reversed;
}

bool test_stays_open(MPI_Request* request) {
  int complete = 0;
  for (int i = 0; i < 50 && !complete; ++i) MPI_Test(request, &complete, MPI_STATUS_IGNORE);
  return !complete;
}

int test_error_class(int code) {
  int error_class = -1;
  CHECK_EQ(MPI_Error_class(code, &error_class), MPI_SUCCESS);
  return error_class;
}

int test_handled_class(int returned, const int* noted) {
  return test_error_class(test_is_plain_mpich_5() && returned == MPI_SUCCESS ? *noted : returned);
}

void test_check_status(const MPI_Status* status, int source, int tag, MPI_Datatype type, int count,
                       const char* file, int line) {
  int actual_count = -1;
  int cancelled = -1;
  MPI_Get_count(status, type, &actual_count);
  MPI_Test_cancelled(status, &cancelled);
  test_check_equal(status->MPI_SOURCE, source, "the status's source", file, line);
  test_check_equal(status->MPI_TAG, tag, "the status's tag", file, line);
  test_check_equal(actual_count, count, "the status's count", file, line);
  test_check(!cancelled, "the status says cancelled", file, line);
}

void test_exercise(MPI_Comm comm) {
  int rank = -1;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  const int previous = (rank + size - 1) % size;
  const int tag = 30000;
  int value = rank;
  MPI_Status status;
  MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % size, tag, MPI_ANY_SOURCE, tag, comm, &status);
  CHECK_EQ(value, previous);
  CHECK_STATUS(&status, previous, tag, MPI_INT, 1);
  MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, comm);
  CHECK_EQ(value, size * (size - 1) / 2);
}

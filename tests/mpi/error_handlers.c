/* Error handlers stay attached, also after their handles are freed, and are given the program's own handles.
 * Error classes, codes and strings that the program added keep their values.
 * test-ranks: 2 */
#include <string.h>

#include "mpitest.h"

static int calls;
static MPI_Comm last_comm;
static int last_code;

static void record(MPI_Comm* comm, int* code, ...) {
  int size = 0;
  MPI_Comm_size(*comm, &size);
  CHECK_EQ(size, world_size);
  ++calls;
  last_comm = *comm;
  last_code = *code;
}

static int send_to_nobody(MPI_Comm comm) {
  last_code = MPI_SUCCESS;
  return test_handled_class(MPI_Send(NULL, 0, MPI_INT, world_size, 0, comm), &last_code);
}

static void check_recorded(MPI_Comm comm) {
  const int before = calls;
  CHECK_EQ(send_to_nobody(comm), MPI_ERR_RANK);
  CHECK(calls == before + 1 && last_comm == comm);
  CHECK_EQ(test_error_class(last_code), MPI_ERR_RANK);
}

static void check_text(int code, const char* expected) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  if (strcmp(text, expected) != 0) FAIL("error %d reads '%s'", code, text);
}

/* MPICH falls back on the world's handler, and a call that fails makes no communicator. */
static void fail_without_a_handler_of_its_own(void) {
#ifndef OPEN_MPI
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int too_many = world_size + 1;
  const int periodic = 0;
  MPI_Comm grid = MPI_COMM_WORLD;
  if (MPI_VERSION == 4) {
    CHECK(MPI_Cart_create(copy, 1, &too_many, &periodic, 0, &grid) != MPI_SUCCESS);
    CHECK(grid == MPI_COMM_NULL);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_free(&copy);
#endif
}

/* MPICH rejects a buffer that is both sent and received. */
static void fail_on_aliased_buffers(void) {
#ifndef OPEN_MPI
  int values[2] = {0};
  const int counts[] = {1, 1};
  const int places[] = {0, 1};
  const int bytes[] = {0, sizeof(int)};
  const MPI_Datatype types[] = {MPI_INT, MPI_INT};
  MPI_Request request = MPI_REQUEST_NULL;
  CHECK(MPI_Alltoallw(values, counts, bytes, types, values, counts, bytes, types, MPI_COMM_WORLD));
  CHECK(MPI_Ialltoallv(values, counts, places, MPI_INT, values, counts, places, MPI_INT, MPI_COMM_WORLD,
                       &request));
#endif
}

int main(void) {
  test_init();
  fail_without_a_handler_of_its_own();
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(record, &handler);
  MPI_Comm recording = test_reversed_world();
  MPI_Comm fatal = test_reversed_world();
  MPI_Comm_set_errhandler(recording, handler);
  MPI_Errhandler_free(&handler);
  MPI_Comm heir = MPI_COMM_NULL;
  MPI_Comm_dup(recording, &heir);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int kept_code = MPI_Send(NULL, -1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  fail_on_aliased_buffers();

  int classes[3];
  int code = 0;
  MPI_Add_error_class(&classes[0]);
  MPI_Add_error_class(&classes[1]);
  MPI_Add_error_code(classes[1], &code);
  MPI_Add_error_string(classes[0], "mesh trouble");
  MPI_Add_error_string(code, "to be replaced");
  MPI_Add_error_string(code, "the solver diverged");

  test_checkpoint();
  CHECK_EQ(calls, 0);
  CHECK_EQ(send_to_nobody(MPI_COMM_WORLD), MPI_ERR_RANK);
  CHECK_EQ(test_error_class(kept_code), MPI_ERR_COUNT);
  check_recorded(recording);
  check_recorded(heir);
  MPI_Comm_get_errhandler(fatal, &handler);
  CHECK(handler == MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
  MPI_Comm_get_errhandler(heir, &handler);
  MPI_Comm_set_errhandler(fatal, MPI_Errhandler_f2c(MPI_Errhandler_c2f(handler)));
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&heir);
  MPI_Comm_free(&recording);
  check_recorded(fatal);

  CHECK_EQ(test_error_class(code), classes[1]);
  check_text(classes[0], "mesh trouble");
  check_text(code, "the solver diverged");
  MPI_Comm_call_errhandler(fatal, code);
  CHECK_EQ(last_code, code);
  MPI_Add_error_class(&classes[2]);
  CHECK(classes[2] != classes[0] && classes[2] != classes[1] && classes[2] != code);
  int* last_used = NULL;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last_used, &found);
  CHECK(found && *last_used >= classes[2]);
  MPI_Comm_free(&fatal);
  return test_finalize();
}

/* A communicator takes an error handler, a name and attributes before its MPI_Comm_idup has been waited for,
 * as mpi4py does it, and has them afterwards. The standard does not promise this, so there is no plain run.
 * test-ranks: 2
 * test-modes: continue restart */
#include <string.h>

#include "mpitest.h"

int main(void) {
  test_init();
  int keyval = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
  MPI_Comm copy;
  MPI_Request request;
  MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
  MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
  MPI_Comm_set_name(copy, "early");
  test_checkpoint();
  MPI_Comm_set_attr(copy, keyval, &keyval);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  test_checkpoint();

  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  MPI_Comm_get_name(copy, name, &length);
  CHECK(strcmp(name, "early") == 0);
  int* value = NULL;
  int found = 0;
  MPI_Comm_get_attr(copy, keyval, &value, &found);
  CHECK(found && value == &keyval);
  CHECK_EQ(test_error_class(MPI_Send(NULL, 0, MPI_INT, world_size, 0, copy)), MPI_ERR_RANK);
  test_exercise(copy);
  MPI_Comm_free(&copy);
  return test_finalize();
}

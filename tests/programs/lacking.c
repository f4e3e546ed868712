/* Once restarted under the other MPI, asks for what that MPI cannot give. The last request is fatal. */
#include "mpitest.h"

static int extent_in_file(MPI_Datatype type, MPI_Aint* extent, void* state) {
  (void)state;
  MPI_Aint lowest = 0;
  return MPI_Type_get_extent(type, &lowest, extent);
}

static int register_representation(void) {
  return MPI_Register_datarep("own", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, extent_in_file, NULL);
}

int main(void) {
  test_init();
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  CHECK_EQ(test_checkpoint(), TEST_RESTARTED);

#if MPI_VERSION >= 4
  MPI_Datatype huge = MPI_DATATYPE_NULL;
  CHECK_EQ(test_error_class(MPI_Type_contiguous_c(3000000000, MPI_SHORT, &huge)), MPI_ERR_COUNT);
#endif
  CHECK_EQ(test_error_class(register_representation()), MPI_ERR_UNSUPPORTED_OPERATION);
  test_exercise(MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);

  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  register_representation();
  return test_finalize();
}

/* The C half of the Fortran tests. Handles come and go as integers. */
#include "mpitest.h"

void* test_attribute_in_c(MPI_Fint comm, int keyval) {
  void* value = NULL;
  int found = 0;
  MPI_Comm_get_attr(MPI_Comm_f2c(comm), keyval, &value, &found);
  CHECK(found);
  return value;
}

int test_new_attribute_in_c(MPI_Fint comm, void* pointer) {
  int keyval = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
  MPI_Comm_set_attr(MPI_Comm_f2c(comm), keyval, pointer);
  return keyval;
}

MPI_Fint test_reversed_in_c(void) { return MPI_Comm_c2f(test_reversed_world()); }

int test_reduce_in_c(int value, MPI_Fint type, MPI_Fint op, MPI_Fint comm) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_Type_f2c(type), MPI_Op_f2c(op), MPI_Comm_f2c(comm));
  return value;
}

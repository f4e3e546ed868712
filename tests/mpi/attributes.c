/* Attributes stay, a checkpoint runs none of their callbacks, and the callbacks work afterwards, even those
 * of a freed key and those that free a communicator, as libraries do with their private one.
 * test-ranks: 2 */
#include "mpitest.h"

static int copies, deletions;
static MPI_Comm expected_comm;
static MPI_Datatype expected_type;
static char values[4];

static int copy_to_next(MPI_Comm comm, int key, void* extra, void* in, void* out, int* keep) {
  (void)key;
  CHECK(comm == expected_comm && extra == &copies);
  ++copies;
  *(char**)out = (char*)in + 1;
  *keep = 1;
  return MPI_SUCCESS;
}

static int count_deletion(MPI_Comm comm, int key, void* value, void* extra) {
  (void)key, (void)value;
  CHECK(comm == expected_comm && extra == &copies);
  ++deletions;
  return MPI_SUCCESS;
}

static int free_private_comm(MPI_Comm comm, int key, void* value, void* extra) {
  (void)comm, (void)key, (void)extra;
  test_exercise(*(MPI_Comm*)value);
  return MPI_Comm_free(value);
}

static int count_type_deletion(MPI_Datatype type, int key, void* value, void* extra) {
  (void)key, (void)extra;
  CHECK(type == expected_type && value == &values[3]);
  ++deletions;
  return MPI_SUCCESS;
}

static void* attribute(MPI_Comm comm, int key) {
  void* value = NULL;
  int found = 0;
  MPI_Comm_get_attr(comm, key, &value, &found);
  return found ? value : NULL;
}

static void check_type_attribute(MPI_Datatype type, int key) {
  MPI_Type_dup(type, &expected_type);
  void* value = NULL;
  int found = 0;
  MPI_Type_get_attr(expected_type, key, &value, &found);
  CHECK(found && value == &values[3]);
  MPI_Datatype handle = expected_type;
  MPI_Type_free(&handle);
  expected_type = type;
  MPI_Type_delete_attr(type, key);
}

/* Not a correct program, but one that MPICH accepts. */
static void free_keyval_twice(void) {
#ifndef OPEN_MPI
  int keyvals[2];
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyvals[0], NULL);
  keyvals[1] = keyvals[0];
  MPI_Comm_set_attr(MPI_COMM_SELF, keyvals[0], NULL);
  for (int i = 0; i < 2; ++i) CHECK_EQ(MPI_Comm_free_keyval(&keyvals[i]), MPI_SUCCESS);
#endif
}

int main(void) {
  test_init();
  free_keyval_twice();
  int counted = MPI_KEYVAL_INVALID;
  int hidden = MPI_KEYVAL_INVALID;
  int type_key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(copy_to_next, count_deletion, &counted, &copies);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_private_comm, &hidden, NULL);
  MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_type_deletion, &type_key, NULL);
  MPI_Comm comm = test_reversed_world();
  MPI_Comm private_comm = test_reversed_world();
  MPI_Comm_set_attr(comm, counted, &values[0]);
  MPI_Comm_set_attr(MPI_COMM_WORLD, counted, &values[2]);
  MPI_Comm_set_attr(comm, hidden, &private_comm);
  MPI_Comm_free_keyval(&hidden);
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &type);
  MPI_Type_set_attr(type, type_key, &values[3]);
  const int* tag_limit = attribute(MPI_COMM_WORLD, MPI_TAG_UB);

  test_checkpoint();
  CHECK(copies == 0 && deletions == 0);
  CHECK(*tag_limit >= 32767 && *tag_limit == *(int*)attribute(MPI_COMM_WORLD, MPI_TAG_UB));
  CHECK(attribute(MPI_COMM_WORLD, counted) == &values[2] && attribute(MPI_COMM_SELF, counted) == NULL);
  expected_comm = MPI_COMM_WORLD;
  MPI_Comm_delete_attr(MPI_COMM_WORLD, counted);
  expected_comm = comm;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &copy);
  CHECK(attribute(comm, counted) == &values[0] && attribute(copy, counted) == &values[1]);
  CHECK(private_comm != MPI_COMM_NULL);
  MPI_Comm_free(&comm);
  CHECK(private_comm == MPI_COMM_NULL);
  expected_comm = copy;
  MPI_Comm_set_attr(copy, counted, NULL);
  MPI_Comm_free(&copy);
  check_type_attribute(type, type_key);
  CHECK_EQ(copies, 1);
  CHECK_EQ(deletions, 6);
  MPI_Type_free(&type);
  MPI_Type_free_keyval(&type_key);
  MPI_Comm_free_keyval(&counted);
  return test_finalize();
}

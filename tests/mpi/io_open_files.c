/* Open MPI files keep their views, both of their pointers and their properties. Opening one again after a
 * restart neither trips over MPI_MODE_EXCL, nor appends, nor deletes it early.
 * test-ranks: 3 */
#include <string.h>
#include <unistd.h>

#include "mpitest.h"

enum { kHeader = 24, kEach = 4 };

static int errors;

static void count_error(MPI_File* file, int* code, ...) {
  CHECK(*file != MPI_FILE_NULL && *code != MPI_SUCCESS);
  ++errors;
}

static MPI_File open_file(MPI_Comm comm, const char* name, int mode) {
  MPI_File file = MPI_FILE_NULL;
  CHECK_EQ(MPI_File_open(comm, name, MPI_MODE_RDWR | MPI_MODE_CREATE | mode, MPI_INFO_NULL, &file),
           MPI_SUCCESS);
  return file;
}

/* After a header, the ranks' ints alternate. */
static void interleave(MPI_File file) {
  MPI_Datatype own = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, world_size * (MPI_Aint)sizeof(int), &own);
  MPI_Type_commit(&own);
  MPI_File_set_view(file, kHeader + world_rank * (MPI_Offset)sizeof(int), MPI_INT, own, "native",
                    MPI_INFO_NULL);
  MPI_Type_free(&own);
}

static void write_round(MPI_File viewed, MPI_File shared, int round) {
  int values[kEach];
  for (int i = 0; i < kEach; ++i) values[i] = (round * kEach + i) * world_size + world_rank;
  MPI_Status status;
  CHECK_EQ(MPI_File_write(viewed, values, kEach / 2, MPI_INT, &status), MPI_SUCCESS);
  CHECK_EQ(MPI_File_write_all(viewed, values + kEach / 2, kEach / 2, MPI_INT, &status), MPI_SUCCESS);
  const int number = round * world_size + world_size - 1 - world_rank;
  CHECK_EQ(MPI_File_write_ordered(shared, &number, 1, MPI_INT, &status), MPI_SUCCESS);
}

static void check_counts_up(MPI_File file, MPI_Offset start, int count) {
  MPI_File_sync(file);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_set_view(file, start, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  MPI_Offset size = 0;
  MPI_File_get_size(file, &size);
  CHECK_EQ(size, start + count * (MPI_Offset)sizeof(int));
  int values[64];
  MPI_File_read_at_all(file, 0, values, count, MPI_INT, MPI_STATUS_IGNORE);
  for (int i = 0; i < count; ++i) CHECK_EQ(values[i], i);
}

static void check_properties(MPI_File viewed, MPI_File shared) {
  MPI_Offset offset = 0;
  MPI_File_get_position(viewed, &offset);
  CHECK_EQ(offset, kEach);
  MPI_File_get_position_shared(shared, &offset);
  CHECK_EQ(offset, world_size * (MPI_Offset)sizeof(int));
  MPI_Datatype types[2];
  char representation[MPI_MAX_DATAREP_STRING];
  MPI_File_get_view(viewed, &offset, &types[0], &types[1], representation);
  CHECK(offset == kHeader + world_rank * (MPI_Offset)sizeof(int) && types[0] == MPI_INT);
  CHECK(strcmp(representation, "native") == 0);
  MPI_Aint bounds[2];
  MPI_Type_get_extent(types[1], &bounds[0], &bounds[1]);
  CHECK_EQ(bounds[1], world_size * (MPI_Aint)sizeof(int));
  MPI_Type_free(&types[1]);
  int answer = 0;
  MPI_File_get_amode(MPI_File_f2c(MPI_File_c2f(viewed)), &answer);
  CHECK_EQ(answer, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL);
  MPI_File_get_atomicity(shared, &answer);
  CHECK(answer);
  MPI_File_call_errhandler(viewed, MPI_ERR_OTHER);
  CHECK_EQ(errors, 1);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(void) {
  test_init();
  MPI_Comm reversed = test_reversed_world();
  MPI_File viewed = open_file(MPI_COMM_WORLD, "viewed", MPI_MODE_EXCL);
  MPI_File shared = open_file(reversed, "shared", MPI_MODE_DELETE_ON_CLOSE);
  MPI_File appended = open_file(MPI_COMM_WORLD, "appended", MPI_MODE_APPEND);
  MPI_Comm_free(&reversed);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_File_create_errhandler(count_error, &handler);
  MPI_File_set_errhandler(viewed, handler);
  MPI_Errhandler_free(&handler);
  MPI_File_set_atomicity(shared, 1);
  MPI_File_set_size(appended, 100);
  interleave(viewed);
  write_round(viewed, shared, 0);
  MPI_Barrier(MPI_COMM_WORLD);

  test_checkpoint();
  check_properties(viewed, shared);
  write_round(viewed, shared, 1);
  MPI_Barrier(MPI_COMM_WORLD);
  test_checkpoint();
  write_round(viewed, shared, 2);
  check_counts_up(viewed, kHeader, 3 * kEach * world_size);
  check_counts_up(shared, 0, 3 * world_size);
  MPI_Offset offset = -1;
  MPI_File_get_position(appended, &offset);
  CHECK_EQ(offset, 0);
  MPI_File_close(&viewed);
  MPI_File_close(&shared);
  MPI_File_close(&appended);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(viewed == MPI_FILE_NULL && access("viewed", F_OK) == 0 && access("shared", F_OK) != 0);
  return test_finalize();
}

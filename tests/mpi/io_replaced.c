/* A checkpoint is refused while another file has taken the name of an open one, since a restart would write
 * there.
 * test-ranks: 2 */
#include "files.h"

int main(void) {
  test_init();
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, "output", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 0) {
    CHECK_EQ(rename("output", "output.1"), 0);
    put_file("output", "w", "next");
  }
  test_checkpoint_refused("deleted or renamed");
  MPI_File_write_at(file, world_rank, &"ab"[world_rank], 1, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  test_checkpoint();
  CHECK_FILE("output.1", "ab");
  CHECK_FILE("output", "next");
  return test_finalize();
}

/* The shared pointer of a file that is read, nonblocking collective accesses, and names with colons.
 * test-ranks: 3 */
#include <sys/stat.h>
#include <unistd.h>

#include "mpitest.h"

#ifdef OPEN_MPI
#define NAME "out_12:30.dat"
#else
#define NAME "ufs:out_12:30.dat" /* ROMIO takes what precedes the first colon for a kind of file system */
#endif

int main(void) {
  test_init();
  mkdir("run:1", S_IRWXU);
  CHECK_EQ(chdir("run:1"), 0);
  MPI_File file = MPI_FILE_NULL;
  CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, NAME, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
           MPI_SUCCESS);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
  const MPI_Offset own = (MPI_Offset)3 * world_rank;
  const int out[3] = {(int)own, (int)own + 1, (int)own + 2};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_File_seek(file, own, MPI_SEEK_SET);
  MPI_File_iwrite_all(file, out, 3, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_sync(file);
  MPI_File_seek_shared(file, 1, MPI_SEEK_SET);
  int in = -1;
  MPI_File_read_ordered(file, &in, 1, MPI_INT, MPI_STATUS_IGNORE);
  CHECK_EQ(in, 1 + world_rank);

  test_checkpoint();
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_File_set_info(file, info);
  MPI_Info_free(&info);
  if (world_rank == 1) {
    MPI_File_read_shared(file, &in, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(in, 1 + world_size);
  }
  MPI_File_seek(file, -1, MPI_SEEK_CUR);
  MPI_File_iread_all(file, &in, 1, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(in, out[2]);
  MPI_File_close(&file);
  CHECK_EQ(access("out_12:30.dat", F_OK), 0);
  return test_finalize();
}

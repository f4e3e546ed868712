/* A job runs on past its checkpoint, changes its files through MPI in every way, and is killed. It resumes
 * with the files as they were at the checkpoint.
 * test-ranks: 2 */
#include <sys/stat.h>

#include "mpitest.h"

enum { kBytes = 10000 };
enum { kOverwritten, kExtended, kShortened, kSharedPointer, kScratch, kReopened, kDeleted, kFiles };

static const char* const kNames[] = {"overwritten", "extended", "shortened", "shared",
                                     "scratch",     "reopened", "deleted"};
static char buffer[kBytes];

static MPI_File open_file(const char* name, int mode) {
  MPI_File file = MPI_FILE_NULL;
  CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR | mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
  return file;
}

static long long size_of(const char* name) {
  struct stat status;
  return stat(name, &status) == 0 ? status.st_size : -1;
}

static void check_as_saved(MPI_File file, int which) {
  CHECK_EQ(size_of(kNames[which]), 2LL * kBytes);
  MPI_File_read_at(file, (MPI_Offset)next_rank * kBytes, buffer, kBytes, MPI_BYTE, MPI_STATUS_IGNORE);
  if (!test_holds(buffer, kBytes, which * 10 + next_rank)) FAIL("%s has changed", kNames[which]);
}

static void change_everything(MPI_File* files) {
  const MPI_Offset own = (MPI_Offset)world_rank * kBytes;
  test_fill(buffer, kBytes, 999);
  MPI_File_write_at_all(files[kOverwritten], own, buffer, kBytes, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_File_iwrite_at(files[kExtended], own + kBytes, buffer, kBytes, MPI_BYTE, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_set_size(files[kShortened], 10);
  MPI_File_write_shared(files[kSharedPointer], buffer, kBytes, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_File_write_at(files[kReopened], own, buffer, kBytes, MPI_BYTE, MPI_STATUS_IGNORE);
  for (int i = 0; i < kFiles; ++i) MPI_File_close(&files[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 1) CHECK_EQ(MPI_File_delete(kNames[kDeleted], MPI_INFO_NULL), MPI_SUCCESS);
  MPI_File created = open_file("created", MPI_MODE_CREATE | MPI_MODE_EXCL);
  MPI_File_close(&created);
}

int main(void) {
  test_init();
  MPI_File files[kFiles];
  for (int i = 0; i < kFiles; ++i) {
    files[i] = open_file(kNames[i], MPI_MODE_CREATE | (i == kScratch ? MPI_MODE_DELETE_ON_CLOSE : 0));
    test_fill(buffer, kBytes, i * 10 + world_rank);
    MPI_File_write_ordered(files[i], buffer, kBytes, MPI_BYTE, MPI_STATUS_IGNORE);
    if (i >= kReopened) MPI_File_close(&files[i]);
  }
  MPI_Barrier(MPI_COMM_WORLD);

  test_save();
  for (int i = 0; i < kFiles; ++i) {
    if (i >= kReopened) files[i] = open_file(kNames[i], 0);
    check_as_saved(files[i], i);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  change_everything(files);
  MPI_Barrier(MPI_COMM_WORLD);
  test_crash();
  CHECK_EQ(size_of(kNames[kSharedPointer]), 4LL * kBytes);
  CHECK(size_of(kNames[kScratch]) == -1 && size_of(kNames[kDeleted]) == -1);
  return test_finalize();
}

/* Neither the journal nor a checkpoint takes a lock away, or keeps one that the application has given up.
 * test-ranks: 2 */
#include <sys/file.h>

#include "files.h"

static bool is_locked_by_another(int fd) {
  struct flock range = {.l_type = F_WRLCK};
  CHECK_EQ(fcntl(fd, F_GETLK, &range), 0);
  return range.l_type != F_UNLCK;
}

int main(void) {
  test_init();
  const int shared = open("shared", O_WRONLY | O_CREAT, 0644);
  if (world_rank == 0) {
    put_text(shared, "old");
    CHECK_EQ(lockf(shared, F_LOCK, 0), 0);
  }
  enter_own_directory();
  for (int round = 0; round < 2; ++round) {
    /* As HDF5 does: it leaves the unlocking to close(). */
    const int own = open("own", O_RDWR | O_CREAT, 0644);
    CHECK_EQ(flock(own, LOCK_EX | LOCK_NB), 0);
    test_checkpoint();
    CHECK_EQ(close(own), 0);

    if (world_rank == 0) CHECK_EQ(pwrite(shared, "new", 3, 0), 3);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(is_locked_by_another(shared), world_rank != 0);
  }
  return test_finalize();
}

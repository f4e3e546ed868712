/* Files whose names change under an open descriptor or a private mapping.
 * test-ranks: 2 */
#include <sys/mman.h>

#include "files.h"

static void publish(int fd, const char* name) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  CHECK_EQ(linkat(AT_FDCWD, path, AT_FDCWD, name, AT_SYMLINK_FOLLOW), 0);
}

/* Rank 0 makes a file that never has a name, and rank 1 opens it through /proc. */
static int share_unnamed_file(void) {
  int fd = world_rank == 0 ? open(".", O_RDWR | O_TMPFILE, 0600) : -1;
  char path[48];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (world_rank != 0) fd = open(path, O_RDWR);
  CHECK(fd >= 0);
  return fd;
}

int main(void) {
  test_init();
  const int shared = share_unnamed_file();
  enter_own_directory();
  const int moved = open("first", O_WRONLY | O_CREAT, 0644);
  put_text(moved, "a");
  CHECK(link("first", "second") == 0 && unlink("first") == 0 && rename("second", "third") == 0);
  const int hidden = open(".", O_WRONLY | O_TMPFILE, 0644);
  put_text(hidden, "x");
  put_file("table", "w", "old");
  const int table = open("table", O_RDWR);
  const char* mapped = mmap(NULL, 3, PROT_READ, MAP_PRIVATE, table, 0);

  test_save();
  CHECK_EQ(memcmp(mapped, "old", 3), 0);
  put_text(table, "newer");
  CHECK_EQ(memcmp(mapped, "new", 3), 0);
  put_text(moved, "b");
  put_text(hidden, "y");
  publish(hidden, "result");
  test_crash();
  put_text(moved, "c");
  CHECK_FILE("third", "abc");
  CHECK_FILE("result", "xy");
  if (world_rank == 0) put_text(shared, "both");
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 1) CHECK(reads_text(shared, "both", true));
  return test_finalize();
}

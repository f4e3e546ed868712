/* Shared mappings and files without a name are as they were at the cut, and ranks still share what they did.
 * test-ranks: 2 */
#include <dirent.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "files.h"

enum { kPage = 4096 };

static char* map(int fd, int protection, off_t offset) {
  char* start = mmap(NULL, kPage, protection, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, offset);
  CHECK(start != MAP_FAILED);
  return start;
}

static int sized(int fd, off_t size) {
  CHECK_EQ(ftruncate(fd, size), 0);
  return fd;
}

static int count_entries(const char* path) {
  DIR* listing = opendir(path);
  int entries = -2;
  while (readdir(listing) != NULL) ++entries;
  closedir(listing);
  return entries;
}

int main(void) {
  test_init();
  const int writable = PROT_READ | PROT_WRITE;
  const int common_fd = sized(open("common", O_RDWR | O_CREAT, 0600), kPage);
  char* common = map(common_fd, writable, 0);
  close(common_fd);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 0) CHECK_EQ(unlink("common"), 0);
  enter_own_directory();

  put_file("short", "w", "0 of less than a page");
  char* named = map(open("short", O_RDWR), writable, 0);
  const char* view = map(open("short", O_RDONLY), PROT_READ, 0);
  char* anonymous = map(-1, writable, 0);
  const int memory = sized(memfd_create("ring", 0), 2L * kPage);
  char* one_view = map(memory, writable, kPage);
  const char* other_view = map(memory, PROT_READ, kPage);
  const int sparse = sized(open(".", O_TMPFILE | O_RDWR, 0600), 1L << 40);
  FILE* temporary = tmpfile();
  char name[64];
  snprintf(name, sizeof name, "/ckpt-test-%d", getpid());
  sem_t* semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 5);
  CHECK_EQ(sem_unlink(name), 0);
  put_text(sparse, "old");
  CHECK(fputs("old", temporary) >= 0 && fflush(temporary) == 0);
  anonymous[0] = one_view[0] = common[world_rank] = 10;

  for (int round = 1; round <= 2; ++round) {
    test_save();
    ++named[0];
    ++anonymous[0];
    ++one_view[0];
    ++common[next_rank];
    sem_wait(semaphore);
    put_text(sparse, "+");
    CHECK(fputs("+", temporary) >= 0 && fflush(temporary) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    test_crash();

    CHECK_EQ(view[0], '0' + round);
    CHECK_EQ(anonymous[0], 10 + round);
    CHECK_EQ(other_view[0], 10 + round);
    CHECK_EQ(common[world_rank], 10 + round);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  CHECK_FILE("short", "2 of less than a page");
  CHECK(lseek(memory, kPage, SEEK_SET) == kPage && reads_text(memory, "\f", false));
  CHECK_EQ(lseek(sparse, 0, SEEK_END), 1L << 40);
  CHECK(lseek(sparse, 0, SEEK_SET) == 0 && reads_text(sparse, "old++", true));
  CHECK(lseek(fileno(temporary), 0, SEEK_SET) == 0 && reads_text(fileno(temporary), "old++", true));
  int value = 0;
  CHECK(sem_getvalue(semaphore, &value) == 0 && value == 3);
  CHECK_EQ(count_entries("."), 1);
  CHECK_EQ(count_entries(".."), world_size);
  return test_finalize();
}

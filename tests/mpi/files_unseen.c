/* What no interposer has seen being made is carried like the rest, and ranks share a memfd and a named
 * semaphore again.
 * test-ranks: 2 */
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "files.h"

enum { kPage = 4096 };

static int early_counter;
static char* early_memory;

/* This runs before the constructors of all libraries. */
static void make_early(void) {
  early_counter = eventfd(5, 0);
  early_memory = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = make_early;

static char* map_raw(int fd) {
  const long start = syscall(SYS_mmap, NULL, kPage, PROT_READ | PROT_WRITE,
                             MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  CHECK(start != -1);
  return (char*)start;
}

int main(void) {
  test_init();
  int owner[2] = {getpid(), memfd_create("common", 0)};
  CHECK_EQ(ftruncate(owner[1], kPage), 0);
  MPI_Bcast(owner, 2, MPI_INT, 0, MPI_COMM_WORLD);
  char name[64];
  snprintf(name, sizeof name, "/proc/%d/fd/%d", owner[0], owner[1]);
  const int common_fd = open(name, O_RDWR);
  char* common = map_raw(common_fd);
  if (world_rank == 1) close(common_fd);

  snprintf(name, sizeof name, "/ckpt-test-%d", owner[0]);
  sem_t* semaphore = world_rank == 0 ? sem_open(name, O_CREAT | O_EXCL, 0600, 0) : NULL;
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank != 0) semaphore = sem_open(name, 0);
  CHECK(semaphore != SEM_FAILED);

  enter_own_directory();
  put_file("table", "w", "0");
  const int table_fd = open("table", O_RDWR);
  char* table = map_raw(table_fd);
  close(table_fd);
  char* anonymous = map_raw(-1);
  CHECK_EQ(mkdir("gone", 0700), 0);
  const int gone = open("gone", O_RDONLY);
  CHECK_EQ(rmdir("gone"), 0);

  for (int round = 1; round <= 2; ++round) {
    test_save();
    ++common[next_rank];
    ++table[0];
    ++anonymous[0];
    ++early_memory[0];
    CHECK(eventfd_write(early_counter, 1) == 0 && sem_post(semaphore) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    test_crash();

    int value = 0;
    CHECK(sem_getvalue(semaphore, &value) == 0 && value == round * world_size);
    CHECK(common[world_rank] == round && anonymous[0] == round && early_memory[0] == round);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  CHECK_FILE("table", "2");
  eventfd_t count = 0;
  CHECK(eventfd_read(early_counter, &count) == 0 && count == 7);
  struct stat status;
  CHECK(fstat(gone, &status) == 0 && S_ISDIR(status.st_mode) && status.st_nlink == 0);
  if (world_rank == 0) CHECK_EQ(sem_unlink(name), 0);
  return test_finalize();
}

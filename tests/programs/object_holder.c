/* object_holder KIND: the ranks of each host count together in an object of that kind, by 1 before point 1
 * and by 10 after it. They leave the object behind. */
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "files.h"

enum { kKey = 0x636b7074, kPage = 4096 };

static _Atomic int* counter;
static int set = -1;

static void add(short amount) {
  if (set < 0) *counter += amount;
  if (set >= 0) CHECK_EQ(semop(set, &(struct sembuf){0, amount, SEM_UNDO}, 1), 0);
}

static void map_counter(int fd) {
  CHECK_EQ(ftruncate(fd, kPage), 0);
  counter = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  CHECK(counter != MAP_FAILED);
}

int main(int argc, char** argv) {
  test_init();
  CHECK_EQ(argc, 2);
  const char* kind = argv[1];
  MPI_Comm host;
  int neighbours = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &neighbours);

  if (strcmp(kind, "named") == 0 || strcmp(kind, "unlinked") == 0) {
    map_counter(shm_open("/counter", O_RDWR | O_CREAT, 0600));
  } else if (strcmp(kind, "locked") == 0) {
    const int fd = open("counter", O_RDWR | O_CREAT, 0600);
    CHECK_EQ(flock(fd, LOCK_SH), 0);
    map_counter(fd);
  } else if (strcmp(kind, "segment") == 0) {
    counter = shmat(shmget(kKey, kPage, IPC_CREAT | 0600), NULL, 0);
    CHECK(counter != MAP_FAILED);
  } else {
    set = semget(kKey, 1, IPC_CREAT | 0600);
    CHECK(set >= 0);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(kind, "unlinked") == 0) shm_unlink("/counter");
  if (strcmp(kind, "borrowed") != 0) add(1);
  test_meet();

  if (strcmp(kind, "borrowed") == 0) add(1);
  if (set >= 0) CHECK_EQ(semget(kKey, 1, 0), set);
  add(10);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK_EQ(set >= 0 ? semctl(set, 0, GETVAL) : *counter, 11 * neighbours);
  return test_finalize();
}

/* The holes of shared mappings are neither filled nor stored, and are holes again after a restart.
 * test-ranks: 2
 * test-env: CKPT_FILES_LIMIT=32M */
#include <sys/mman.h>
#include <sys/shm.h>

#include "files.h"

enum { kPage = 4096, kPages = 1 << 16, kSize = kPages * kPage, kFar = kSize / 2, kLater = kSize / 4 };

static char* map_sized(int fd) {
  if (fd >= 0) CHECK_EQ(ftruncate(fd, kSize), 0);
  char* start = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  CHECK(start != MAP_FAILED);
  close(fd);
  return start;
}

static int resident_pages(char* start) {
  static unsigned char resident[kPages];
  CHECK_EQ(mincore(start, kSize, resident), 0);
  int count = 0;
  for (int page = 0; page < kPages; ++page) count += resident[page] & 1;
  return count;
}

int main(void) {
  test_init();
  enter_own_directory();
  const int segment = shmget(IPC_PRIVATE, kSize, 0600);
  char* in_memory[] = {map_sized(-1), map_sized(memfd_create("sparse", 0)), shmat(segment, NULL, 0)};
  CHECK_EQ(shmctl(segment, IPC_RMID, NULL), 0);
  char* on_disk = map_sized(open("sparse", O_RDWR | O_CREAT, 0600));
  char* all[] = {in_memory[0], in_memory[1], in_memory[2], on_disk};
  for (int i = 0; i < LENGTH(all); ++i) all[i][0] = all[i][kFar] = 1;
  /* A page that has left this process's page table is no hole. */
  for (int i = 0; i < LENGTH(all); ++i) CHECK_EQ(madvise(all[i] + kFar, kPage, MADV_DONTNEED), 0);

  for (int round = 1; round <= 2; ++round) {
    test_save();
    for (int i = 0; i < LENGTH(all); ++i) ++all[i][kLater];
    test_crash();
    for (int i = 0; i < LENGTH(all); ++i) {
      CHECK(all[i][0] == 1 && all[i][kFar] == 1 && all[i][kSize - 1] == 0);
      CHECK_EQ(all[i][kLater], round);
    }
  }
  for (int i = 0; i < LENGTH(in_memory); ++i) CHECK(resident_pages(in_memory[i]) < kPages / 16);
  struct stat status;
  CHECK(stat("sparse", &status) == 0 && status.st_blocks * 512 < kSize / 16);
  return test_finalize();
}

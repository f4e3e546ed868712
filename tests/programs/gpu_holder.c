/* The last rank uses the device $GPU: by a descriptor at point 1, by one that no interposer has seen at point
 * 2, and by a mapping alone at point 3. At point 4 it has let go. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "files.h"

int main(void) {
  test_init();
  const char* device = world_rank == world_size - 1 ? getenv("GPU") : "/dev/zero";
  const int fd = open(device, O_RDONLY);
  CHECK(fd >= 0);
  test_meet();

  const int unseen = (int)syscall(SYS_openat, AT_FDCWD, device, O_RDONLY);
  CHECK(unseen >= 0 && close(fd) == 0);
  test_meet();

  void* memory =
      mmap(NULL, 4096, PROT_READ, world_rank == world_size - 1 ? MAP_SHARED : MAP_PRIVATE, unseen, 0);
  CHECK(memory != MAP_FAILED && close(unseen) == 0);
  test_meet();

  CHECK_EQ(munmap(memory, 4096), 0);
  test_meet();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}

/* Memory that a fork leaves out or wipes is in the image all the same, and keeps its advice.
 * test-ranks: 1 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpitest.h"

enum { kBytes = 1 << 16 };

static char* map_filled(int seed) {
  char* memory = mmap(NULL, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  test_fill(memory, kBytes, seed);
  return memory;
}

int main(void) {
  test_init();
  char* left_out = map_filled(1);
  CHECK_EQ(syscall(SYS_madvise, left_out, kBytes, MADV_DONTFORK), 0);
  test_checkpoint();
  CHECK(test_holds(left_out, kBytes, 1));

  char* wiped = map_filled(2);
  CHECK_EQ(madvise(wiped, kBytes, MADV_WIPEONFORK), 0);
  test_checkpoint();
  CHECK(test_holds(left_out, kBytes, 1) && test_holds(wiped, kBytes, 2));

  const pid_t child = fork();
  if (child == 0) _exit(msync(left_out, kBytes, MS_ASYNC) == -1 && wiped[1] == 0 && wiped[2] == 0 ? 0 : 1);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  return test_finalize();
}

/* Excluded memory that is given back, in any way, keeps what is stored there next. Other exclusions go on.
 * test-ranks: 1
 * test-modes: restart */
#include <ckptpmpi/ckptpmpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mpitest.h"

enum { kBytes = 16 * 4096 };

static char* reused[8];
static int reused_count;
static char static_array[kBytes];

static char* excluded(char* memory) {
  test_fill(memory, kBytes, 99);
  CHECK_EQ(ckpt_exclude_memory(memory, kBytes), 0);
  return memory;
}

static void reuse(uintptr_t old, char* memory) {
  if ((uintptr_t)memory + kBytes / 2 - old >= kBytes)
    FAIL("block %d lies %td bytes from the memory that was given back", reused_count, memory - (char*)old);
  test_fill(memory, kBytes, reused_count);
  reused[reused_count++] = memory;
}

static char* map(uintptr_t at, int flags) {
  return mmap((void*)at, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void give_back_and_reuse(void) {
  uintptr_t old = (uintptr_t)excluded(malloc(kBytes));
  free((void*)old);
  reuse(old, malloc(kBytes));
  old = (uintptr_t)excluded(malloc(kBytes));
  reuse(old, realloc((void*)old, kBytes));
  old = (uintptr_t)excluded(map(0, 0));
  munmap((void*)old, kBytes);
  reuse(old, map(old, 0));
  old = (uintptr_t)excluded(map(0, 0));
  syscall(SYS_munmap, old, kBytes);
  reuse(old, map(old, 0));
  old = (uintptr_t)excluded(map(0, 0));
  reuse(old, map(old, MAP_FIXED));
  old = (uintptr_t)excluded(map(0, 0));
  /* UCX patches mremap() in libc, and loses the fifth argument. */
  reuse(old, (char*)syscall(SYS_mremap, map(0, 0), kBytes, kBytes, MREMAP_MAYMOVE | MREMAP_FIXED, old));
}

static void* exclude_from_afar(void* memory) { return excluded(memory); }

int main(void) {
  test_init();
  const char* const still_excluded[] = {excluded(malloc(kBytes)), excluded(map(0, 0)),
                                        excluded(static_array)};
  give_back_and_reuse();
  char on_stack[2][kBytes];
  reuse((uintptr_t)excluded(on_stack[0]), on_stack[0]);
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, NULL, exclude_from_afar, on_stack[1]), 0);
  CHECK_EQ(pthread_join(thread, NULL), 0);
  reuse((uintptr_t)on_stack[1], on_stack[1]);

  test_checkpoint();
  for (int i = 0; i < reused_count; ++i) {
    if (!test_holds(reused[i], kBytes, i)) FAIL("block %d has lost its contents", i);
  }
  static const char zeros[64];
  for (int i = 0; i < LENGTH(still_excluded); ++i)
    CHECK(memcmp(still_excluded[i] + kBytes / 2, zeros, sizeof zeros) == 0);
  return test_finalize();
}

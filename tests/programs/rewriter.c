/* rewriter MIB tenth|all|at-once: fills that much memory, and changes it between its two points: a tenth of
 * it, all of it from two threads, or all of it within one system call that no signal interrupts. Some is on
 * the heap, some on the stack and most in a mapping. Every word is checked before it is changed, and at the
 * end.
 * test-flags: -pthread */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "mpitest.h"

enum {
  kPopulateWrite = 23,
  kStackWords = (12 << 20) / sizeof(uint64_t),
  kHeapWords = kStackWords,
  kPageWords = 512,
  kZerosEvery = 97
};

struct Area {
  uint64_t* words;
  size_t count;
  size_t changed; /* the last so many */
};

static uint64_t value_at(const uint64_t* word, uint64_t generation) {
  const uint64_t place = (uintptr_t)word / sizeof *word;
  if (place / kPageWords % kZerosEvery == generation) return 0;
  const uint64_t mixed = (place + generation) * 0x9e3779b97f4a7c15;
  return mixed ^ mixed >> 29;
}

static void expect(const uint64_t* word, uint64_t generation) {
  if (*word != value_at(word, generation))
    FAIL("the word at %p is not of generation %d", (void*)word, (int)generation);
}

static void* change(void* argument) {
  const struct Area* area = argument;
  for (size_t i = area->count - area->changed; i < area->count; ++i) {
    expect(&area->words[i], 0);
    area->words[i] = value_at(&area->words[i], 1);
  }
  return NULL;
}

__attribute__((noinline)) static void work(size_t count, const char* how) {
  uint64_t on_stack[kStackWords];
  const size_t bytes = count * sizeof(uint64_t);
  struct Area areas[] = {
      {sbrk(kHeapWords * sizeof(uint64_t)), kHeapWords, 0},
      {mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), count, 0},
      {on_stack, kStackWords, 0}};
  for (struct Area* area = areas; area < areas + LENGTH(areas); ++area) {
    area->changed = strcmp(how, "tenth") == 0 ? area->count / 10 : area->count;
    for (size_t i = 0; i < area->count; ++i) area->words[i] = value_at(&area->words[i], 0);
  }
  test_checkpoint();

  if (strcmp(how, "at-once") == 0) madvise(areas[1].words, bytes, kPopulateWrite);
  pthread_t helper = 0;
  CHECK_EQ(pthread_create(&helper, NULL, change, &areas[1]), 0);
  change(&areas[0]);
  change(&areas[2]);
  CHECK_EQ(pthread_join(helper, NULL), 0);
  test_checkpoint();

  for (const struct Area* area = areas; area < areas + LENGTH(areas); ++area) {
    for (size_t i = 0; i < area->count; ++i) expect(&area->words[i], i >= area->count - area->changed);
  }
}

int main(int argc, char** argv) {
  test_init_thread(MPI_THREAD_FUNNELED);
  CHECK_EQ(argc, 3);
  struct rlimit stack;
  getrlimit(RLIMIT_STACK, &stack);
  stack.rlim_cur = 2 * sizeof(uint64_t) * kStackWords;
  CHECK_EQ(setrlimit(RLIMIT_STACK, &stack), 0);
  work((strtoul(argv[1], NULL, 10) << 20) / sizeof(uint64_t) - kHeapWords - kStackWords, argv[2]);
  return test_finalize();
}

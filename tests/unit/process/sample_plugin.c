#include "sample_plugin.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* An old version of a symbol that has two. */
__asm__(".symver old_realpath, realpath@GLIBC_2.2.5");
char* old_realpath(const char*, char*);

static int numbers[3] = {1, 2, 3};
static int* volatile packed_pointers[200] = {[0 ... 199] = &numbers[1]};
static char* (*volatile versioned_pointer)(const char*, char*) = old_realpath;
static size_t (*volatile indirect_pointer)(const char*) = strlen;
static volatile char zeros[5 * 4096];
static int constructions;
static __thread int local_number = 7;
static __thread int local_zero;
static void* volatile blocks[kSampleBlocks];
static struct sample_counts* outside;

__attribute__((constructor)) static void construct(void) {
  ++constructions;
  char words[] = "x y";
  srand((unsigned)rand() + (strtok(words, " ") != NULL));
}

static bool thread_locals_are_pristine(void) { return local_number == 7 && local_zero == 0; }

static void spoil_thread_locals(void) { local_number = local_zero = 9; }

static bool is_pristine(void) {
  bool same = constructions == 1 && numbers[2] == 3 && versioned_pointer == old_realpath &&
              indirect_pointer != NULL && indirect_pointer("four") == 4 && thread_locals_are_pristine();
  for (int i = 0; i < 200; ++i) same = same && packed_pointers[i] == &numbers[1];
  for (size_t i = 0; i < sizeof zeros; ++i) same = same && zeros[i] == 0;
  return same;
}

/* `outside` is lost in a reset, so a handler that runs after one crashes. */
static void on_exit_handler(void) {
  ++outside->exits;
  if (outside->at_exit != NULL) outside->at_exit();
}

static void on_fork(void) { ++outside->forks; }
static void on_signal(int signal) { outside->signals += signal != 0; }

static void* idle(void* unused) {
  while (pause() != 0) {
  }
  return unused;
}

static void run(struct sample_counts* counts) {
  outside = counts;
  numbers[2] = 0;
  versioned_pointer = NULL;
  indirect_pointer = NULL;
  for (int i = 0; i < 200; ++i) packed_pointers[i] = NULL;
  for (size_t i = 0; i < sizeof zeros; ++i) zeros[i] = 1;
  spoil_thread_locals();
  atexit(on_exit_handler);
  pthread_atfork(on_fork, NULL, NULL);
  signal(SIGURG, on_signal);
  pthread_key_create(&counts->key, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  for (int i = 0; i < kSampleBlocks; ++i) blocks[i] = realloc(malloc(1), kSampleBlockBytes);
  counts->mapping = mmap(NULL, 64 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

const struct sample_plugin sample_plugin = {is_pristine, spoil_thread_locals, thread_locals_are_pristine,
                                            run};

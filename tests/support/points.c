/* The program's side of the dialogue with tests/harness/job.py. Makes no MPI call. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "mpitest.h"

int world_rank = -1, world_size, next_rank, previous_rank;

static char board[PATH_MAX / 2];
static int point;
static int storm_point;
/* Lives in memory only, so a rank that ends with the value that it began with was not run again. */
static unsigned long long birthmark;

/* Before MPI_Init, since a checkpoint can fall between that and test_begin(). */
__attribute__((constructor(101))) static void draw_birthmark(void) {
  CHECK_EQ(getrandom(&birthmark, sizeof birthmark, 0), sizeof birthmark);
}

static void announce(const char* kind, const char* detail) {
  char line[256];
  const int length =
      snprintf(line, sizeof line, "@test %s %d %d %llx %s\n", kind, point, world_rank, birthmark, detail);
  CHECK(length < (int)sizeof line);
  CHECK_EQ(write(STDOUT_FILENO, line, length), length);
}

static void arrive(const char* kind, const char* detail) {
  ++point;
  announce(kind, detail);
}

/* The first letter of the outcome, or 0 while there is none. A program run by hand never waits. */
static char answer_to(int number) {
  if (board[0] == '\0') return 'p';
  char path[PATH_MAX];
  char letter = 0;
  snprintf(path, sizeof path, "%s/%d", board, number);
  if (readlink(path, &letter, 1) != 1) return 0;
  return letter;
}

static test_outcome wait_at(const char* kind, const char* detail) {
  arrive(kind, detail);
  const struct timespec pause = {.tv_nsec = 2000000};
  char letter = 0;
  while ((letter = answer_to(point)) == 0) nanosleep(&pause, NULL);
  if (letter == 'p') return TEST_PLAIN;
  return letter == 'r' ? TEST_RESTARTED : TEST_CONTINUED;
}

void test_begin(int rank, int size) {
  world_rank = rank;
  world_size = size;
  next_rank = (rank + 1) % size;
  previous_rank = (rank + size - 1) % size;
  const char* path = getenv("TEST_BOARD");
  if (path != NULL) snprintf(board, sizeof board, "%s", path);
  announce("begin", "");
}

void test_end(void) { arrive("end", ""); }

test_outcome test_checkpoint(void) { return wait_at("checkpoint", ""); }

void test_pass(void) { arrive("pass", ""); }

void test_checkpoint_refused(const char* why) { wait_at("refused", why); }

void test_meet(void) { wait_at("meet", ""); }

test_outcome test_save(void) { return wait_at("save", ""); }

test_outcome test_crash(void) { return wait_at("crash", ""); }

void test_storm_begin(void) {
  arrive("storm", "");
  storm_point = point;
}

bool test_storm_over(void) { return answer_to(storm_point) != 0; }

bool test_is_plain_mpich_5(void) {
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 50000000
  return getenv("CKPT_DIR") == NULL;
#else
  return false;
#endif
}

/* memory MIB STEP...: holds that much incompressible memory on each rank, and goes through the named steps.
 */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fcntl.h>
#include "figure.h"

enum { kPageWords = 512, kOneIn = 20, kCalmPasses = 4 };
static const double kCalmSeconds = 0.4;

static uint64_t* words;
static size_t count;
static size_t rewritten; /* the last so many words */
static uint64_t state;

static void randomise(size_t first, size_t end) {
  uint64_t x = state;
  for (size_t i = first; i < end; ++i) {
    x ^= x << 13;
    x ^= x >> 7;
    x ^= x << 17;
    words[i] = x;
  }
  state = x;
}

static void fill(void) { randomise(0, count); }

static void change_stretch(void) { randomise(count / 2, count / 2 + count / kOneIn); }

static void change_one_page_in(size_t pages) {
  const size_t first = -(uintptr_t)words / sizeof *words % kPageWords;
  for (size_t i = first; i + kPageWords <= count; i += pages * kPageWords) randomise(i, i + kPageWords);
}

static void change_pages(void) { change_one_page_in(kOneIn); }

static void change_percent(void) { change_one_page_in(100); }

/* The baseline of a restart. BENCH_FILE_0 and so on name each rank's file. */
static void load(void) {
  char name[32];
  snprintf(name, sizeof name, "BENCH_FILE_%d", world_rank);
  const char* path = getenv(name);
  if (path == NULL) FAIL("%s is not set", name);
  const int file = open(path, O_RDONLY);
  for (size_t done = 0; done < count * sizeof *words;) {
    const ssize_t got = read(file, (char*)words + done, count * sizeof *words - done);
    CHECK(got > 0);
    done += (size_t)got;
  }
  close(file);
}

static void whole(void) { rewritten = count; }

static void only_a_tenth(void) { rewritten = count / 10; }

static void idle(void) { test_checkpoint(); }

static void stamp(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  report("stamp", now());
}

/* The pause as a program sees it: the longest time between two reductions in a tight loop that requests a
 * checkpoint. Those that begin later are stalls while the image is written. */
static void spin(void) {
  const double pause_begins_within = 0.1;
  test_storm_begin();
  MPI_Barrier(MPI_COMM_WORLD);
  const double requested = now();
  if (world_rank == 0) raise(SIGUSR2);
  double longest[2] = {0, 0};
  for (double before = requested, lasts = 1; lasts != 0;) {
    lasts = test_storm_lasts();
    const double after = now();
    double* record = &longest[before > requested + pause_begins_within];
    if (after - before > *record) *record = after - before;
    before = after;
  }
  report("gap", longest[0]);
  report("stall", longest[1]);
}

static double pass(void) {
  const double start = now();
  for (size_t i = count - rewritten; i < count; ++i) words[i] += 0x9e3779b97f4a7c15;
  return largest(now() - start);
}

static double calm_pass(void) {
  pass();
  double total = 0;
  int passes = 0;
  for (; passes < kCalmPasses || total < kCalmSeconds; ++passes) total += pass();
  return total / passes;
}

/* Rewrites the memory over and over. Reports how much longer that took than it does undisturbed. */
static void rewrite(void) {
  const double calm = calm_pass();
  test_storm_begin();
  const double start = now();
  int passes = 0;
  for (; test_storm_lasts(); ++passes) pass();
  pass(); /* pages that the snapshot shared still fault once */
  report("lost", now() - start - (passes + 1) * calm);
}

/* The baselines: a fork alone, and a fork followed by one rewrite while the child lives. */
static void bare_fork(void) {
  const double calm = calm_pass();
  int until_closed[2];
  CHECK_EQ(pipe(until_closed), 0);
  const double start = now();
  const pid_t child = fork();
  if (child == 0) {
    char byte = 0;
    close(until_closed[1]);
    _exit((int)read(until_closed[0], &byte, 1));
  }
  report("fork", now() - start);
  pass();
  report("lost", now() - start - calm);
  close(until_closed[0]);
  close(until_closed[1]);
  CHECK_EQ(waitpid(child, NULL, 0), child);
}

static const struct {
  const char* name;
  void (*run)(void);
} kSteps[] = {{"fill", fill},
              {"stretch", change_stretch},
              {"pages", change_pages},
              {"idle", idle},
              {"stamp", stamp},
              {"spin", spin},
              {"rewrite", rewrite},
              {"fork", bare_fork},
              {"percent", change_percent},
              {"load", load},
              {"tenth", only_a_tenth},
              {"whole", whole}};

int main(int argc, char** argv) {
  test_init();
  CHECK(argc >= 2);
  count = (strtoul(argv[1], NULL, 10) << 20) / sizeof *words;
  rewritten = count;
  words = test_allocate(count * sizeof *words);
  state = 0x2545f4914f6cdd1d * (uint64_t)(world_rank + 1);
  for (int i = 2; i < argc; ++i) {
    int step = 0;
    while (strcmp(kSteps[step].name, argv[i]) != 0) CHECK(++step < LENGTH(kSteps));
    kSteps[step].run();
  }
  free(words);
  return test_finalize();
}

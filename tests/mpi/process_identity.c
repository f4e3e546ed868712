/* The first pid, the clocks, signal handlers, timers, a pending signal and the program's own environment
 * survive, and the program can fork before and after.
 * test-ranks: 2
 * test-env: CHANGED=by-the-launcher REMOVED=by-the-launcher KEPT=by-the-launcher */
#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "mpitest.h"

enum { kHour = 3600, kTimerValue = 42 };

static const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE,
                                   CLOCK_BOOTTIME, CLOCK_PROCESS_CPUTIME_ID};
/* MPI or UCX handle these too. */
static const int handled[] = {SIGUSR1, SIGHUP, SIGFPE, SIGALRM, SIGWINCH};
static atomic_int seen[NSIG];
static atomic_int ticks;

static void count(int signal) { ++seen[signal]; }

static void on_tick(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  if (info->si_value.sival_int == kTimerValue) ++ticks;
}

static void read_clocks(double* readings) {
  for (int i = 0; i < LENGTH(clocks); ++i) {
    struct timespec now;
    CHECK_EQ(clock_gettime(clocks[i], &now), 0);
    const double reading = (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
    if (reading < readings[i]) FAIL("clock %d ran backwards", clocks[i]);
    readings[i] = reading;
  }
  struct rusage usage;
  CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
  const double used = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                      (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
  CHECK(used >= readings[LENGTH(clocks)]);
  readings[LENGTH(clocks)] = used;
}

static timer_t start_ticking(void) {
  const struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART};
  CHECK_EQ(sigaction(SIGRTMIN, &action, NULL), 0);
  struct sigevent event = {
      .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN, .sigev_value.sival_int = kTimerValue};
  timer_t timer;
  CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
  const struct itimerspec often = {{0, 20000000}, {0, 20000000}};
  CHECK_EQ(timer_settime(timer, 0, &often, NULL), 0);
  return timer;
}

static void check_pid(pid_t pid) {
  CHECK_EQ(getpid(), pid);
  CHECK_EQ(gettid(), pid);
  for (int i = 0; i < LENGTH(handled); ++i) {
    const int before = seen[handled[i]];
    CHECK_EQ(kill(pid, handled[i]), 0);
    while (seen[handled[i]] == before) usleep(1000);
  }
  struct rlimit limit;
  CHECK(prlimit(pid, RLIMIT_NOFILE, NULL, &limit) == 0 && sched_getscheduler(pid) >= 0);
  char text[64];
  snprintf(text, sizeof text, "/proc/%d/stat*", pid);
  glob_t found;
  CHECK_EQ(glob(text, 0, NULL, &found), 0);
  globfree(&found);
  snprintf(text, sizeof text, "/proc/%d/comm", pid);
  FILE* file = fopen(text, "r");
  CHECK(file != NULL && fgets(text, sizeof text, file) != NULL && fclose(file) == 0);
  CHECK_EQ(strncmp(text, "process_ident", strlen("process_ident")), 0);
}

/* The ranks share a host. */
static void signal_peer(const pid_t* pids) {
  const int before = seen[SIGWINCH];
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK_EQ(kill(pids[next_rank], SIGWINCH), 0);
  while (seen[SIGWINCH] == before) usleep(1000);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void check_children(pid_t pid) {
  const pid_t child = fork();
  if (child == 0) _exit(getppid() == pid && getpid() != pid ? 7 : 1);
  int status = 0;
  pid_t ended = 0;
  while ((ended = wait(&status)) < 0) CHECK_EQ(errno, EINTR);
  CHECK(ended == child && WEXITSTATUS(status) == 7);
  CHECK_EQ(system("test \"$ADDED $CHANGED $KEPT ${REMOVED-gone}\" = 'early late by-the-launcher gone'"), 0);
}

int main(void) {
  setenv("ADDED", "early", 1);
  /* Before MPI starts any thread, so that all of them block it. */
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGURG);
  sigprocmask(SIG_BLOCK, &held, NULL);
  test_init();
  setenv("CHANGED", "late", 1);
  unsetenv("REMOVED");
  const pid_t pid = getpid();
  pid_t pids[2];
  MPI_Allgather(&pid, 1, MPI_INT, pids, 1, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < LENGTH(handled); ++i) signal(handled[i], count);
  signal(SIGURG, count);
  CHECK_EQ(kill(pid, SIGURG), 0);
  alarm(kHour);
  const timer_t timer = start_ticking();
  double readings[LENGTH(clocks) + 1] = {0};

  for (int round = 0; round < 2; ++round) {
    check_children(pid);
    read_clocks(readings);
    test_checkpoint();
    read_clocks(readings);
    check_pid(pid);
    signal_peer(pids);
    for (const int before = ticks; ticks < before + 2;) usleep(1000);
  }

  check_children(pid);
  CHECK(alarm(0) > kHour / 2);
  CHECK_EQ(timer_delete(timer), 0);
  CHECK(signal(SIGUSR1, SIG_DFL) == count);
  CHECK_EQ(seen[SIGURG], 0);
  sigprocmask(SIG_UNBLOCK, &held, NULL);
  CHECK_EQ(seen[SIGURG], 1);
  return test_finalize();
}

/* signal_taker MANNER: works until it is released, like worker, and says of each SIGTERM and SIGUSR1 that it
 * has seen it.
 *   leave    a handler makes all ranks finalize and exit with 0 early
 *   sigwait  the same, but the signals are blocked and waited for
 *   stay     a handler, after which the work goes on
 *   own      the same, and the program sends both signals to itself
 *   child    the same as stay, but it first waits for a command that never ends
 *   socket   no handler, and a socket that refuses checkpoints */
#include <netinet/in.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "mpitest.h"

static atomic_int seen;

static void take(int number) {
  const char* line = number == SIGTERM ? "seen TERM\n" : "seen USR1\n";
  if (write(STDOUT_FILENO, line, strlen(line)) > 0) seen = 1;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  const bool waits = strcmp(argv[1], "sigwait") == 0;
  const bool leaves = waits || strcmp(argv[1], "leave") == 0;
  sigset_t both;
  sigemptyset(&both);
  sigaddset(&both, SIGTERM);
  sigaddset(&both, SIGUSR1);
  if (waits) sigprocmask(SIG_BLOCK, &both, NULL);
  test_init();
  if (strcmp(argv[1], "socket") == 0) {
    const struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK_EQ(bind(socket(AF_INET, SOCK_DGRAM, 0), (const struct sockaddr*)&place, sizeof place), 0);
  } else if (!waits) {
    signal(SIGTERM, take);
    signal(SIGUSR1, take);
  }
  if (strcmp(argv[1], "own") == 0) {
    CHECK(raise(SIGTERM) == 0 && seen);
    kill(getpid(), SIGUSR1);
  }

  test_storm_begin();
  if (strcmp(argv[1], "child") == 0) CHECK(system("echo child runs; exec ${TEST_SLEEP:-sleep} 1000") != 0);
  const struct timespec computing = {.tv_nsec = 2000000};
  for (int any_has_seen = 0; test_storm_lasts();) {
    const int taken = waits ? sigtimedwait(&both, NULL, &computing) : nanosleep(&computing, NULL);
    if (taken > 0) take(taken);
    any_has_seen = seen;
    MPI_Allreduce(MPI_IN_PLACE, &any_has_seen, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (leaves && any_has_seen) return MPI_Finalize();
  }
  return test_finalize();
}

/* keeper COMMAND...: runs a command, and outlives everything that it starts.
 *
 * Orphans come back to the keeper, so its descendants are exactly the command's processes, and it exits when
 * the last is gone. Standard input is a socket to the test. The keeper sends the command's pid, and later its
 * wait status, as two ints. When the test closes the socket or dies, the keeper kills what is left. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kCannotRun = 127 };

static void tell_test(int value) { send(STDIN_FILENO, &value, sizeof value, MSG_NOSIGNAL); }

static pid_t start(char** command) {
  const pid_t child = fork();
  if (child != 0) return child;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  execvp(command[0], command);
  perror(command[0]);
  _exit(kCannotRun);
}

static void kill_children(void) {
  FILE* list = fopen("/proc/thread-self/children", "re");
  if (list == NULL) return;
  char word[16];
  while (fscanf(list, "%15s", word) == 1) kill((pid_t)strtol(word, NULL, 10), SIGKILL);
  fclose(list);
}

/* Returns whether any child is left. */
static bool reap(pid_t command) {
  for (;;) {
    int status = 0;
    const pid_t ended = waitpid(-1, &status, WNOHANG | __WALL);
    if (ended <= 0) return ended == 0 || errno != ECHILD;
    if (ended == command) tell_test(status);
  }
}

int main(int argc, char** argv) {
  if (argc < 2 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return kCannotRun;
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_ended, NULL);
  struct pollfd events[] = {{signalfd(-1, &child_ended, SFD_CLOEXEC), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};

  const pid_t command = start(argv + 1);
  if (command < 0) return kCannotRun;
  tell_test(command);
  bool abandoned = false;
  while (reap(command)) {
    if (abandoned) kill_children();
    poll(events, abandoned ? 1 : 2, abandoned ? 20 : -1);
    if (events[1].revents != 0) abandoned = true;
    struct signalfd_siginfo signal;
    if (events[0].revents != 0 && read(events[0].fd, &signal, sizeof signal) < 0) abandoned = true;
  }
  return 0;
}

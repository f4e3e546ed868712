/* Preloaded by spank.c into a batch script's shell, which it turns into `ckptpmpi run --batch -- SCRIPT`.
 *
 * The plugin cannot run that itself: Slurm has yet to run other plugins and the task prolog, and to set the
 * job's limits. CKPTPMPI_ENTER is "PID RESTARTS COMMAND". The prolog has it too, and another pid.
 *
 * A shell has a setenv() of its own, which is not ready yet, so this edits the array. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kExitCannotRun = 127 };

static const char kOrder[] = "CKPTPMPI_ENTER=";
static const char kPreload[] = "LD_PRELOAD=";
static const char kOwnName[] = "/lib/ckptpmpi/enter.so";

static char** find(char** variables, const char* start) {
  while (*variables != NULL && strncmp(*variables, start, strlen(start)) != 0) ++variables;
  return *variables != NULL ? variables : NULL;
}

static void drop(char** variable) {
  for (; *variable != NULL; ++variable) variable[0] = variable[1];
}

static void stop_preloading(char** variables) {
  char** preload = find(variables, kPreload);
  char* end = preload != NULL ? strstr(*preload, kOwnName) : NULL;
  if (end == NULL) return;
  char* const list = *preload + strlen(kPreload);
  char* start = end;
  while (start > list && start[-1] != ':' && start[-1] != ' ') --start;
  end += strlen(kOwnName);
  end += strspn(end, ": ");
  memmove(start, end, strlen(end) + 1);
  if (*list == '\0') drop(preload);
}

__attribute__((constructor)) static void enter(int count, char** arguments, char** variables) {
  char** order = find(variables, kOrder);
  char* restarts = NULL;
  if (order == NULL || strtol(*order + strlen(kOrder), &restarts, 10) != getpid() || *restarts != ' ') return;
  char* command = strchr(++restarts, ' ');
  if (command == NULL) return;
  *command++ = '\0';
  drop(order);
  stop_preloading(variables);

  char* const front[] = {command, "run", "--batch", "--max-restarts", restarts, "--"};
  const size_t added = sizeof front / sizeof *front;
  char** words = calloc(added + (size_t)count + 1, sizeof *words);
  if (words != NULL) {
    memcpy(words, front, sizeof front);
    memcpy(words + added, arguments, (size_t)count * sizeof *words);
    execve(command, words, variables);
  }
  dprintf(STDERR_FILENO, "ckptpmpi: error: cannot run %s: %s\n", command, strerror(errno));
  _exit(kExitCannotRun);
}

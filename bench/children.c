/* bench_children start: times short children. bench_children idle COUNT: waits with so many. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "figure.h"

enum { kChildren = 300 };

static void by_fork(void) {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  CHECK_EQ(waitpid(child, NULL, 0), child);
}

static void by_spawn(void) {
  pid_t child = 0;
  CHECK_EQ(posix_spawn(&child, "/bin/true", NULL, NULL, (char*[]){"true", NULL}, environ), 0);
  CHECK_EQ(waitpid(child, NULL, 0), child);
}

static void by_shell(void) { CHECK_EQ(system("/bin/date >/dev/null"), 0); } /* NOLINT(cert-env33-c) */

static void time_children(const char* name, void (*start)(void)) {
  start();
  const double begun = now();
  for (int child = 0; child < kChildren; ++child) start();
  report(name, (now() - begun) / kChildren);
}

int main(int argc, char** argv) {
  test_init();
  if (argc == 2) {
    time_children("fork", by_fork);
    time_children("spawn", by_spawn);
    time_children("shell", by_shell);
    return test_finalize();
  }
  const size_t size = (size_t)512 << 20;
  int ends[2];
  CHECK_EQ(pipe2(ends, O_CLOEXEC), 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  for (long count = strtol(argv[2], NULL, 10); count > 0; --count) {
    pid_t child = 0;
    CHECK_EQ(posix_spawn(&child, "/bin/cat", &actions, NULL, (char*[]){"cat", NULL}, environ), 0);
  }
  char* volatile memory = malloc(size);
  memset(memory, 1, size);
  test_meet();
  close(ends[1]);
  while (wait(NULL) > 0) continue;
  free(memory);
  return test_finalize();
}

/* step_writer [COMMAND]: after each of three points rank 0 adds the point's number to "log", and a fourth
 * point follows. With a COMMAND it runs that instead, with $STEP set, in three ways: by system(), by popen(),
 * and by posix_spawn() with no other variable and with its output in "spawned". With $EARLY set, each rank
 * adds a line to that file before MPI_Init. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "files.h"

static void run(const char* command, const char* step) {
  setenv("STEP", step, 1);
  CHECK_EQ(system(command), 0);
  CHECK_EQ(pclose(popen(command, "r")), 0);

  char variable[16];
  snprintf(variable, sizeof variable, "STEP=%s", step);
  char* const arguments[] = {"sh", "-c", "eval \"$0\"; echo $STEP", (char*)command, NULL};
  char* const environment[] = {variable, NULL};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "spawned", O_WRONLY | O_CREAT | O_APPEND, 0644);
  pid_t child = 0;
  int status = -1;
  CHECK_EQ(posix_spawn(&child, "/bin/sh", &actions, NULL, arguments, environment), 0);
  waitpid(child, &status, 0);
  CHECK_EQ(status, 0);
  posix_spawn_file_actions_destroy(&actions);
}

int main(int argc, char** argv) {
  if (getenv("EARLY") != NULL) put_file(getenv("EARLY"), "a", "early\n");
  test_init();
  for (char step[] = "1"; step[0] <= '3'; ++step[0]) {
    test_meet();
    if (world_rank == 0 && argc > 1) run(argv[1], step);
    if (world_rank == 0 && argc == 1) put_file("log", "a", step);
  }
  test_meet();
  return test_finalize();
}

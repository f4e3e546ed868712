/* Reads variables in each way that C has, meets twice, and prints what it has and what it finds at the end.
 * The command in the file "command", if there is one, is run before that. */
#include <stdlib.h>

#include "files.h"

static const char* in_constructor;

__attribute__((constructor)) static void read_early(void) { in_constructor = getenv("EARLY"); }

static const char* shown(const char* value) { return value != NULL ? value : "unset"; }

int main(int argc, char** argv, char** environment) {
  (void)argc, (void)argv;
  test_init();
  const char* parameter = getenv("PARAM");
  const char* secret = secure_getenv("API_TOKEN");
  const char* walked = NULL;
  static const char* volatile prefix = "WALKED="; /* so that the compiler keeps it as a string */
  for (; *environment != NULL; ++environment) {
    if (strncmp(*environment, prefix, strlen(prefix)) == 0) walked = *environment + strlen(prefix);
  }
  const char* const others[] = {"OPTIONAL", "OUTPUT", "LABEL", "SLURM_JOB_ID",
                                "HOSTNAME", "TMPDIR", "TEMP",  "PATH"};
  for (int i = 0; i < LENGTH(others); ++i) CHECK(shown(getenv(others[i])) != NULL);
  CHECK(setenv("PINNED", "own", 1) == 0 && getenv("PINNED") != NULL);

  char command[128] = "";
  FILE* file = fopen("command", "re");
  if (file != NULL) {
    CHECK(fgets(command, sizeof command, file) != NULL && fclose(file) == 0);
    CHECK_EQ(system(command), 0);
  }

  test_meet();
  test_meet();
  if (world_rank == 0) {
    dprintf(1, "had %s %s %s %d\n", shown(in_constructor), shown(parameter), shown(walked), secret != NULL);
    dprintf(1, "finds %s %s %s\n", shown(getenv("PARAM")), shown(getenv("LATE")), shown(getenv("PINNED")));
  }
  return test_finalize();
}

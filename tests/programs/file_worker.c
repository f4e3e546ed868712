/* After each of three points every rank adds the point's number to these files, and a fourth point follows:
 *   held.RANK     held open in the working directory
 *   closed.RANK   opened each time, by the absolute path that it had at the start
 *   $ALSO         if that is set; all ranks share it
 * With $MAPPED set the file "table" is mapped privately, and holds the last point's number that many times.
 * Each has read the files "input" and "deck" if they are there. With $ECHO set rank 0 copies a byte of
 * standard input to "echo" after each point. */
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "files.h"

int main(void) {
  test_init();
  char name[32];
  snprintf(name, sizeof name, "held.%d", world_rank);
  const int held = open(name, O_WRONLY | O_CREAT | O_APPEND, 0644);
  char directory[PATH_MAX];
  char closed[PATH_MAX + 32];
  CHECK(getcwd(directory, sizeof directory) != NULL);
  snprintf(closed, sizeof closed, "%s/closed.%d", directory, world_rank);
  close(open("input", O_RDONLY));
  close(open("deck", O_RDWR)); /* as Fortran does */
  const char* table =
      getenv("MAPPED") ? mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("table", O_RDONLY), 0) : NULL;

  for (char point[] = "1"; point[0] <= '3'; ++point[0]) {
    test_meet();
    put_text(held, point);
    if (table != NULL) {
      CHECK_EQ(table[0], point[0] - 1);
      for (char turn = '1'; turn <= point[0]; ++turn) put_file("table", turn == '1' ? "w" : "a", point);
    }
    put_file(closed, "a", point);
    if (getenv("ALSO") != NULL) put_file(getenv("ALSO"), "a", point);
    if (getenv("ECHO") != NULL && world_rank == 0) {
      char byte[2] = "";
      CHECK_EQ(read(STDIN_FILENO, byte, 1), 1);
      put_file("echo", "a", byte);
    }
  }
  test_meet();
  return test_finalize();
}

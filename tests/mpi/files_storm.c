/* Ranks that do nothing but write, rename and remove files are checkpointed at arbitrary moments.
 * test-ranks: 2 */
#include <stdlib.h>

#include "files.h"

static long read_count(const char* path) {
  char text[32] = "";
  const int fd = open(path, O_RDONLY);
  CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
  return strtol(text, NULL, 10);
}

int main(void) {
  test_init();
  enter_own_directory();
  put_file("count", "w", "0");
  FILE* block = fopen("block", "w");
  static char bytes[1 << 18];
  long steps = 0;
  test_storm_begin();
  while (!test_storm_over()) {
    char text[32];
    snprintf(text, sizeof text, "%ld", read_count("count") + 1);
    put_file("next", "wx", text);
    CHECK(rename("count", "previous") == 0 && rename("next", "count") == 0 && unlink("previous") == 0);
    put_file("log", "a", "+");
    rewind(block);
    CHECK_EQ(fwrite(bytes, sizeof bytes, 1, block), 1);
    ++steps;
  }
  CHECK_EQ(read_count("count"), steps);
  struct stat log = {0};
  stat("log", &log);
  CHECK_EQ(log.st_size, steps);
  return test_finalize();
}

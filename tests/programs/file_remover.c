/* file_remover FILE: between its two points it checks that the file says "precious", and removes it. */
#include <string.h>

#include "files.h"

int main(int argc, char** argv) {
  test_init();
  CHECK_EQ(argc, 2);
  test_meet();
  char text[16] = "";
  const int fd = open(argv[1], O_RDONLY);
  CHECK(read(fd, text, sizeof text - 1) > 0);
  CHECK_EQ(strcmp(text, "precious"), 0);
  CHECK_EQ(close(fd), 0);
  CHECK_EQ(unlink(argv[1]), 0);
  test_meet();
  return test_finalize();
}

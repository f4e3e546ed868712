/* Copies a byte from descriptor 47 to 48 and 49 before point 1, after it and after point 2. */
#include "files.h"

static void copy_byte(void) {
  char byte[2] = "";
  CHECK_EQ(read(47, byte, 1), 1);
  put_text(48, byte);
  put_text(49, byte);
}

int main(void) {
  test_init();
  copy_byte();
  test_meet();
  copy_byte();
  test_meet();
  copy_byte();
  return test_finalize();
}

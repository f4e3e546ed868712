/* Descriptors come back under their numbers, with their flags, offsets, duplicates and locks.
 * test-ranks: 2 */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "files.h"

static bool is_locked(const char* path) {
  const int other = open(path, O_RDWR);
  struct flock range = {.l_type = F_WRLCK, .l_start = 2, .l_len = 1};
  const bool locked = flock(other, LOCK_EX | LOCK_NB) != 0 && fcntl(other, F_OFD_SETLK, &range) != 0;
  close(other);
  return locked;
}

int main(void) {
  /* Before MPI starts, these take the numbers that it and the launcher would like after a restart. */
  int early[24];
  for (int i = 0; i < LENGTH(early); ++i) early[i] = open("/dev/zero", O_RDONLY);
  test_init();
  enter_own_directory();
  put_file("input", "w", "0123456789");
  const int input = open("input", O_RDONLY | O_CLOEXEC);
  const int duplicate = fcntl(input, F_DUPFD, 100);
  const int separate = open("input", O_RDONLY | O_CLOEXEC);
  const int raw = (int)syscall(SYS_openat, AT_FDCWD, "input", O_RDONLY);
  const int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0444);
  const int directory = open(".", O_PATH);
  const int random = open("/dev/urandom", O_RDONLY);
  const int own_status = open("/proc/self/status", O_RDONLY);
  const int locked = open("locked", O_RDWR | O_CREAT, 0644);
  DIR* listing = opendir(".");
  FILE* buffered = fopen("buffered", "w");
  const int launcher_output = dup(STDOUT_FILENO);
  const int launcher_error = dup(STDERR_FILENO);
  CHECK(freopen("errors", "w", stderr) != NULL);
  const struct flock range = {.l_type = F_WRLCK, .l_start = 1, .l_len = 3};
  CHECK(flock(locked, LOCK_EX) == 0 && fcntl(locked, F_OFD_SETLK, &range) == 0);
  CHECK(reads_text(input, "012", false) && reads_text(separate, "0", false) && reads_text(raw, "01", false));
  put_text(log, "one ");
  fputs("still in the buffer", buffered);
  const int error_file = dup(STDERR_FILENO);
  dup2(launcher_error, STDERR_FILENO);

  test_checkpoint();
  test_checkpoint();

  /* The test hears of the end only if this is still the launcher's standard output. */
  CHECK_EQ(dup2(launcher_output, STDOUT_FILENO), STDOUT_FILENO);
  for (int i = 0; i < LENGTH(early); ++i) CHECK(reads_text(early[i], "", true));
  CHECK(reads_text(duplicate, "34", false) && reads_text(input, "56789", true));
  CHECK(reads_text(separate, "123456789", true) && reads_text(raw, "23456789", true));
  CHECK_EQ(fcntl(input, F_GETFD), FD_CLOEXEC);
  CHECK_EQ(fcntl(duplicate, F_GETFD), 0);
  CHECK(write(input, "x", 1) < 0 && errno == EBADF);
  lseek(log, 0, SEEK_SET);
  put_text(log, "two");
  CHECK_FILE("log", "one two");
  CHECK_EQ(faccessat(directory, "log", F_OK, 0), 0);
  long noise = 0;
  CHECK_EQ(read(random, &noise, sizeof noise), sizeof noise);
  CHECK(reads_text(own_status, "Name:", false));
  CHECK(is_locked("locked"));
  int entries = 0;
  while (readdir(listing) != NULL) ++entries;
  CHECK_EQ(entries, 7);
  fclose(buffered);
  CHECK_FILE("buffered", "still in the buffer");
  put_text(error_file, "late");
  CHECK_FILE("errors", "late");
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}

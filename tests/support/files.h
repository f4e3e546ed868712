/* Small files as text, for the programs that test what happens to the job's files. */
#ifndef MPITEST_FILES_H
#define MPITEST_FILES_H

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpitest.h"

/* `mode` is fopen's. */
static inline void put_file(const char* path, const char* mode, const char* text) {
  FILE* file = fopen(path, mode);
  if (file == NULL || fputs(text, file) < 0 || fclose(file) != 0) FAIL("cannot write %s", path);
}

static inline void put_text(int fd, const char* text) {
  CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

/* Whether one read gives exactly this. It asks for more if `at_end`. */
static inline bool reads_text(int fd, const char* text, bool at_end) {
  char got[256] = "";
  return read(fd, got, at_end ? sizeof got - 1 : strlen(text)) >= 0 && strcmp(got, text) == 0;
}

static inline void check_file(const char* path, const char* text, const char* source, int line) {
  char got[256] = "";
  const int fd = open(path, O_RDONLY);
  if (fd < 0 || read(fd, got, sizeof got - 1) < 0 || strcmp(got, text) != 0) {
    test_fail(source, line, "%s holds '%s', not '%s'", path, fd < 0 ? "(missing)" : got, text);
  }
  close(fd);
}
#define CHECK_FILE(path, text) check_file(path, text, __FILE__, __LINE__)

static inline bool is_missing(const char* path) {
  struct stat status;
  return lstat(path, &status) != 0;
}

/* Makes a directory for this rank and goes into it. */
static inline void enter_own_directory(void) {
  char name[32];
  snprintf(name, sizeof name, "rank %d", world_rank);
  CHECK(mkdir(name, 0755) == 0 && chdir(name) == 0);
}

#endif

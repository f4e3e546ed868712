/* Times ordinary file I/O before a checkpoint and after it, when changes are journaled. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "figure.h"

enum { kLines = 200000, kFileBytes = 64 << 20, kBlockBytes = 1 << 16, kFiles = 500 };

static char block[kBlockBytes];

static void append_lines(FILE* log) {
  for (int line = 0; line < kLines; ++line) {
    fprintf(log, "step %d\n", line);
    fflush(log);
  }
}

static void rewrite(int fd) {
  for (off_t offset = 0; offset < kFileBytes; offset += kBlockBytes) {
    CHECK_EQ(pwrite(fd, block, kBlockBytes, offset), kBlockBytes);
  }
}

static void write_files(const char* stem, bool in_turn) {
  for (int file = 0; file < kFiles; ++file) {
    char name[64];
    snprintf(name, sizeof name, "%s.%d", stem, file);
    const int fd = open(in_turn ? "next" : name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    CHECK(write(fd, block, 4096) == 4096 && close(fd) == 0);
    if (in_turn) CHECK_EQ(rename("next", stem), 0);
  }
}

static void lap(const char* name, double* start) {
  report(name, now() - *start);
  *start = now();
}

int main(void) {
  test_init();
  FILE* log = fopen("log", "w");
  const int scratch = open("scratch", O_RDWR | O_CREAT, 0644);
  rewrite(scratch);
  CHECK_EQ(fsync(scratch), 0);
  test_meet();

  double start = now();
  append_lines(log);
  lap("append", &start);
  write_files("state", true);
  lap("replace", &start);
  write_files("frame", false);
  lap("create", &start);
  rewrite(scratch);
  lap("overwrite", &start);
  rewrite(scratch);
  lap("overwrite_again", &start);
  return test_finalize();
}

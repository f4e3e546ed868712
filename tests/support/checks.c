#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpitest.h"

void test_fail(const char* file, int line, const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "%s:%d: FAILED on rank %d: %s\n", file, line, world_rank, text);
  _exit(1);
}

void test_check(bool holds, const char* text, const char* file, int line) {
  if (!holds) test_fail(file, line, "%s", text);
}

void test_check_equal(long long actual, long long expected, const char* text, const char* file, int line) {
  if (actual != expected) test_fail(file, line, "%s is %lld, not %lld", text, actual, expected);
}

static unsigned char pattern(size_t position, int seed) {
  return (unsigned char)(((position + 1 + (uint64_t)seed * 1000003) * 0x9e3779b97f4a7c15) >> 56);
}

void test_fill(void* buffer, size_t bytes, int seed) {
  unsigned char* byte = buffer;
  for (size_t i = 0; i < bytes; ++i) byte[i] = pattern(i, seed);
}

bool test_holds(const void* buffer, size_t bytes, int seed) {
  const unsigned char* byte = buffer;
  for (size_t i = 0; i < bytes; ++i) {
    if (byte[i] != pattern(i, seed)) return false;
  }
  return true;
}

void* test_allocate(size_t bytes) {
  void* memory = calloc(1, bytes > 0 ? bytes : 1);
  if (memory == NULL) FAIL("no memory for %zu bytes", bytes);
  return memory;
}

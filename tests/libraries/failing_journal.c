/* Preloaded behind libckptpmpi.so, it makes writing the journal fail while the symbolic link $FAULT exists.
 * Its target is the error's number, and "ONCE" after that makes the first failure remove the link. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails_for(const char* path) {
  const char* link = getenv("FAULT");
  char fault[32] = "";
  if (link == NULL || strstr(path, "/journal/") == NULL) return 0;
  if (syscall(SYS_readlink, link, fault, sizeof fault - 1) < 0) return 0;
  if (strstr(fault, "ONCE") != NULL) syscall(SYS_unlink, link);
  errno = atoi(fault);
  return 1;
}

static int fails_in_directory_of(const char* path) {
  char copy[PATH_MAX];
  char resolved[PATH_MAX];
  snprintf(copy, sizeof copy, "%s", path);
  return realpath(dirname(copy), resolved) != NULL && fails_for(resolved);
}

static int fails_at(int fd) {
  char link[64];
  char path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return syscall(SYS_readlink, link, path, sizeof path - 1) > 0 && fails_for(path);
}

ssize_t pwrite(int fd, const void* data, size_t size, off_t offset) {
  return fails_at(fd) ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}

int fdatasync(int fd) { return fails_at(fd) ? -1 : (int)syscall(SYS_fdatasync, fd); }

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return (flags & O_CREAT) != 0 && fails_in_directory_of(path)
             ? -1
             : (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* A full disk still allows this. */
int fchmodat(int directory, const char* path, mode_t mode, int flags) {
  (void)flags;
  char resolved[PATH_MAX];
  const int fails = realpath(path, resolved) != NULL && fails_for(resolved) && errno != ENOSPC;
  return fails ? -1 : (int)syscall(SYS_fchmodat, directory, path, mode);
}

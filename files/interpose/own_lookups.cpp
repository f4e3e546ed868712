// The linker sends the library's own calls of stat here, and so straight to the kernel. Another library that
// stands in for it, such as libfaketime, may keep a lock in shared memory, which is not there early in a
// restart or late in an exit.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the names that --wrap asks for
extern "C" int __wrap_stat(const char* path, struct stat* status) {
  return static_cast<int>(::syscall(SYS_newfstatat, AT_FDCWD, path, status, 0));
}

extern "C" int __wrap_lstat(const char* path, struct stat* status) {
  return static_cast<int>(::syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW));
}

extern "C" int __wrap_fstat(int fd, struct stat* status) {
  return static_cast<int>(::syscall(SYS_fstat, fd, status));
}
// NOLINTEND(bugprone-reserved-identifier)

// libc's ways of letting others have their turn at a file. fcntl() is in objects.cpp.
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "files/hooks/hooks.hpp"
#include "files/interpose/alias.hpp"
#include "files/programs/commands.hpp"
#include "platform/glibc/streams.hpp"
#include "process/interpose/interpose.hpp"

CKPT_EXPORT int close(int fd) {
  files::end_visit_through(fd);
  return CKPT_NEXT(close)(fd);
}

// Afterwards, since it may write.
CKPT_EXPORT int fclose(FILE* stream) {
  const auto file = files::visited_through(platform::glibc::descriptor_of(stream));
  const std::optional<pid_t> shell = files::take_command(stream);  // glibc's does a pclose()
  const int result = CKPT_NEXT(fclose)(stream);
  files::end_visit(file);
  const int status = shell ? files::await_command(*shell) : 0;
  return status != 0 ? status : result;
}

CKPT_EXPORT int flock(int fd, int operation) noexcept {
  files::before_lock_call();
  return CKPT_NEXT(flock)(fd, operation);
}

CKPT_EXPORT int lockf(int fd, int command, off_t size) {
  files::before_lock_call();
  return CKPT_NEXT(lockf)(fd, command, size);
}

CKPT_ALSO_AS(lockf64, lockf);

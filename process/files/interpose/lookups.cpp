// Calls that only need their path led to where the file is now.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "process/files/hooks.hpp"
#include "process/files/interpose/alias.hpp"
#include "process/interpose/interpose.hpp"

using process::files::PresentPath;
using process::files::Status;

// stat and statx are also the names of types, so CKPT_NEXT cannot be used.
namespace {
constinit process::Next<int(const char*, Status*)> next_stat{"stat"};
constinit process::Next<int(int, const char*, int, unsigned, struct statx*)> next_statx{"statx"};
}  // namespace

CKPT_EXPORT int stat(const char* path, Status* status) noexcept {
  return next_stat(PresentPath(path).get(), status);
}

CKPT_EXPORT int lstat(const char* path, Status* status) noexcept {
  return CKPT_NEXT(lstat)(PresentPath(path).get(), status);
}

CKPT_EXPORT int fstatat(int directory, const char* path, Status* status, int flags) noexcept {
  return CKPT_NEXT(fstatat)(directory, PresentPath(path).get(), status, flags);
}

CKPT_EXPORT int statx(int directory, const char* path, int flags, unsigned mask,
                      struct statx* status) noexcept {
  return next_statx(directory, PresentPath(path).get(), flags, mask, status);
}

CKPT_EXPORT int access(const char* path, int how) noexcept {
  return CKPT_NEXT(access)(PresentPath(path).get(), how);
}

CKPT_EXPORT int faccessat(int directory, const char* path, int how, int flags) noexcept {
  return CKPT_NEXT(faccessat)(directory, PresentPath(path).get(), how, flags);
}

CKPT_EXPORT ssize_t readlink(const char* path, char* target, size_t size) noexcept {
  return CKPT_NEXT(readlink)(PresentPath(path).get(), target, size);
}

CKPT_EXPORT ssize_t readlinkat(int directory, const char* path, char* target, size_t size) noexcept {
  return CKPT_NEXT(readlinkat)(directory, PresentPath(path).get(), target, size);
}

CKPT_EXPORT char* realpath(const char* path, char* resolved) noexcept {
  // Before glibc 2.36, dlsym finds an old version that needs a buffer.
  if (resolved == nullptr) return ::canonicalize_file_name(PresentPath(path).get());
  return CKPT_NEXT(realpath)(PresentPath(path).get(), resolved);
}

CKPT_EXPORT int chdir(const char* path) noexcept { return CKPT_NEXT(chdir)(PresentPath(path).get()); }

CKPT_EXPORT int chmod(const char* path, mode_t mode) noexcept {
  return CKPT_NEXT(chmod)(PresentPath(path).get(), mode);
}

CKPT_EXPORT int utimensat(int directory, const char* path, const timespec times[2], int flags) noexcept {
  return CKPT_NEXT(utimensat)(directory, PresentPath(path).get(), times, flags);
}

CKPT_ALSO_AS(stat64, stat);
CKPT_ALSO_AS(lstat64, lstat);
CKPT_ALSO_AS(fstatat64, fstatat);

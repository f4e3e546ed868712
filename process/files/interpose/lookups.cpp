// Calls that only need their path led to where the file is now.
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

#include <cstdlib>

#include "process/files/hooks.hpp"
#include "process/files/interpose/alias.hpp"
#include "process/interpose/interpose.hpp"

using process::files::PresentPath;
using process::files::Status;

// These are also the names of types, so CKPT_NEXT cannot be used.
namespace {
constinit process::Next<int(const char*, Status*)> next_stat{"stat"};
constinit process::Next<int(int, const char*, int, unsigned, struct statx*)> next_statx{"statx"};
constinit process::Next<int(const char*, struct statfs*)> next_statfs{"statfs"};
constinit process::Next<int(const char*, struct statvfs*)> next_statvfs{"statvfs"};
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
  return CKPT_NEXT(realpath)(PresentPath(path).get(), resolved);
}

CKPT_EXPORT int chdir(const char* path) noexcept { return CKPT_NEXT(chdir)(PresentPath(path).get()); }

CKPT_EXPORT int chmod(const char* path, mode_t mode) noexcept {
  return CKPT_NEXT(chmod)(PresentPath(path).get(), mode);
}

CKPT_EXPORT int utimensat(int directory, const char* path, const timespec times[2], int flags) noexcept {
  return CKPT_NEXT(utimensat)(directory, PresentPath(path).get(), times, flags);
}

CKPT_EXPORT char* canonicalize_file_name(const char* path) noexcept {
  return CKPT_NEXT(canonicalize_file_name)(PresentPath(path).get());
}

CKPT_EXPORT int statfs(const char* path, struct statfs* status) noexcept {
  return next_statfs(PresentPath(path).get(), status);
}

CKPT_EXPORT int statvfs(const char* path, struct statvfs* status) noexcept {
  return next_statvfs(PresentPath(path).get(), status);
}

CKPT_EXPORT int euidaccess(const char* path, int how) noexcept {
  return CKPT_NEXT(euidaccess)(PresentPath(path).get(), how);
}

CKPT_EXPORT int utime(const char* path, const utimbuf* times) noexcept {
  return CKPT_NEXT(utime)(PresentPath(path).get(), times);
}

CKPT_EXPORT int utimes(const char* path, const timeval times[2]) noexcept {
  return CKPT_NEXT(utimes)(PresentPath(path).get(), times);
}

CKPT_EXPORT int chown(const char* path, uid_t user, gid_t group) noexcept {
  return CKPT_NEXT(chown)(PresentPath(path).get(), user, group);
}

CKPT_EXPORT int fchmodat(int directory, const char* path, mode_t mode, int flags) noexcept {
  return CKPT_NEXT(fchmodat)(directory, PresentPath(path).get(), mode, flags);
}

// These walk directories by calls inside libc.
CKPT_EXPORT int scandir(const char* path, dirent*** entries, int (*wanted)(const dirent*),
                        int (*compare)(const dirent**, const dirent**)) {
  return CKPT_NEXT(scandir)(PresentPath(path).get(), entries, wanted, compare);
}

CKPT_EXPORT int glob(const char* path, int flags, int (*on_error)(const char*, int), glob_t* found) noexcept {
  return CKPT_NEXT(glob)(PresentPath(path).get(), flags, on_error, found);
}

CKPT_EXPORT int ftw(const char* path, __ftw_func_t visit, int descriptors) {
  return CKPT_NEXT(ftw)(PresentPath(path).get(), visit, descriptors);
}

CKPT_EXPORT int nftw(const char* path, __nftw_func_t visit, int descriptors, int flags) {
  return CKPT_NEXT(nftw)(PresentPath(path).get(), visit, descriptors, flags);
}

// NOLINTBEGIN(bugprone-reserved-identifier): what _FORTIFY_SOURCE calls, and programs built before glibc 2.33
CKPT_EXPORT char* __realpath_chk(const char* path, char* resolved, size_t room) noexcept {
  return CKPT_NEXT(__realpath_chk)(PresentPath(path).get(), resolved, room);
}

CKPT_EXPORT ssize_t __readlink_chk(const char* path, char* target, size_t size, size_t room) noexcept {
  return CKPT_NEXT(__readlink_chk)(PresentPath(path).get(), target, size, room);
}

CKPT_EXPORT int __xstat(int /*version*/, const char* path, Status* status) noexcept {
  return ::stat(path, status);
}
CKPT_EXPORT int __lxstat(int /*version*/, const char* path, Status* status) noexcept {
  return ::lstat(path, status);
}
CKPT_EXPORT int __fxstatat(int /*version*/, int directory, const char* path, Status* status,
                           int flags) noexcept {
  return ::fstatat(directory, path, status, flags);
}
// NOLINTEND(bugprone-reserved-identifier)

CKPT_ALSO_AS(eaccess, euidaccess);
CKPT_ALSO_AS(__xstat64, __xstat);
CKPT_ALSO_AS(__lxstat64, __lxstat);
CKPT_ALSO_AS(__fxstatat64, __fxstatat);
CKPT_ALSO_AS(statfs64, statfs);
CKPT_ALSO_AS(statvfs64, statvfs);
CKPT_ALSO_AS(scandir64, scandir);
CKPT_ALSO_AS(glob64, glob);
CKPT_ALSO_AS(ftw64, ftw);
CKPT_ALSO_AS(nftw64, nftw);
CKPT_ALSO_AS(stat64, stat);
CKPT_ALSO_AS(lstat64, lstat);
CKPT_ALSO_AS(fstatat64, fstatat);

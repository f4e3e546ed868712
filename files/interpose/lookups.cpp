// Calls that only need their path led to where the file is now, or that show a file's identity.
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#include <cstdlib>

#include "files/hooks/hooks.hpp"
#include "files/interpose/alias.hpp"
#include "files/paths/shown_ids.hpp"
#include "process/interpose/interpose.hpp"

using base::Status;
using files::PresentPath;

namespace {

// These are also the names of types, so CKPT_NEXT cannot be used.
auto& next_stat() { return process::next<int(const char*, Status*), "stat">(); }
auto& next_statx() { return process::next<int(int, const char*, int, unsigned, struct statx*), "statx">(); }
auto& next_statfs() { return process::next<int(const char*, struct statfs*), "statfs">(); }
auto& next_statvfs() { return process::next<int(const char*, struct statvfs*), "statvfs">(); }

bool is_for_application(int result) { return result == 0 && process::where != process::Where::InsideMpi; }

int shown(int result, Status* status) {
  if (!is_for_application(result)) return result;
  const base::FileId id = files::shown_id(base::id_of(*status));
  status->st_dev = id.device;
  status->st_ino = id.inode;
  return result;
}

int shown(int result, struct statx* status) {
  if (!is_for_application(result)) return result;
  const base::FileId id =
      files::shown_id({makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino});
  status->stx_dev_major = major(id.device);
  status->stx_dev_minor = minor(id.device);
  status->stx_ino = id.inode;
  return result;
}
}  // namespace

CKPT_EXPORT int stat(const char* path, Status* status) noexcept {
  return shown(next_stat()(PresentPath(path).get(), status), status);
}

CKPT_EXPORT int lstat(const char* path, Status* status) noexcept {
  return shown(CKPT_NEXT(lstat)(PresentPath(path).get(), status), status);
}

CKPT_EXPORT int fstat(int fd, Status* status) noexcept { return shown(CKPT_NEXT(fstat)(fd, status), status); }

CKPT_EXPORT int fstatat(int directory, const char* path, Status* status, int flags) noexcept {
  return shown(CKPT_NEXT(fstatat)(directory, PresentPath(path).get(), status, flags), status);
}

CKPT_EXPORT int statx(int directory, const char* path, int flags, unsigned mask,
                      struct statx* status) noexcept {
  return shown(next_statx()(directory, PresentPath(path).get(), flags, mask, status), status);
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

CKPT_EXPORT int utimensat(int directory, const char* path, const timespec times[2], int flags) noexcept {
  return CKPT_NEXT(utimensat)(directory, PresentPath(path).get(), times, flags);
}

CKPT_EXPORT char* canonicalize_file_name(const char* path) noexcept {
  return CKPT_NEXT(canonicalize_file_name)(PresentPath(path).get());
}

CKPT_EXPORT int statfs(const char* path, struct statfs* status) noexcept {
  return next_statfs()(PresentPath(path).get(), status);
}

CKPT_EXPORT int statvfs(const char* path, struct statvfs* status) noexcept {
  return next_statvfs()(PresentPath(path).get(), status);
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

CKPT_EXPORT int lchown(const char* path, uid_t user, gid_t group) noexcept {
  return CKPT_NEXT(lchown)(PresentPath(path).get(), user, group);
}

CKPT_EXPORT int fchownat(int directory, const char* path, uid_t user, gid_t group, int flags) noexcept {
  return CKPT_NEXT(fchownat)(directory, PresentPath(path).get(), user, group, flags);
}

CKPT_EXPORT int lutimes(const char* path, const timeval times[2]) noexcept {
  return CKPT_NEXT(lutimes)(PresentPath(path).get(), times);
}

CKPT_EXPORT long pathconf(const char* path, int name) noexcept {
  return CKPT_NEXT(pathconf)(PresentPath(path).get(), name);
}

CKPT_EXPORT ssize_t getxattr(const char* path, const char* name, void* value, size_t size) noexcept {
  return CKPT_NEXT(getxattr)(PresentPath(path).get(), name, value, size);
}

CKPT_EXPORT int setxattr(const char* path, const char* name, const void* value, size_t size,
                         int flags) noexcept {
  return CKPT_NEXT(setxattr)(PresentPath(path).get(), name, value, size, flags);
}

CKPT_EXPORT ssize_t listxattr(const char* path, char* names, size_t size) noexcept {
  return CKPT_NEXT(listxattr)(PresentPath(path).get(), names, size);
}

CKPT_EXPORT int removexattr(const char* path, const char* name) noexcept {
  return CKPT_NEXT(removexattr)(PresentPath(path).get(), name);
}

CKPT_EXPORT ssize_t lgetxattr(const char* path, const char* name, void* value, size_t size) noexcept {
  return CKPT_NEXT(lgetxattr)(PresentPath(path).get(), name, value, size);
}

CKPT_EXPORT int lsetxattr(const char* path, const char* name, const void* value, size_t size,
                          int flags) noexcept {
  return CKPT_NEXT(lsetxattr)(PresentPath(path).get(), name, value, size, flags);
}

CKPT_EXPORT ssize_t llistxattr(const char* path, char* names, size_t size) noexcept {
  return CKPT_NEXT(llistxattr)(PresentPath(path).get(), names, size);
}

CKPT_EXPORT int lremovexattr(const char* path, const char* name) noexcept {
  return CKPT_NEXT(lremovexattr)(PresentPath(path).get(), name);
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
CKPT_EXPORT int __fxstat(int /*version*/, int fd, Status* status) noexcept { return ::fstat(fd, status); }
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
CKPT_ALSO_AS(fstat64, fstat);
CKPT_ALSO_AS(__fxstat64, __fxstat);

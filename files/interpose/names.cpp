// libc's ways of making, removing and renaming directory entries, and of changing their permissions.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "files/hooks/hooks.hpp"
#include "process/interpose/interpose.hpp"

namespace {

using files::Naming;
using files::PresentPath;
using Change = Naming::Change;

template <class Call>
int change_entry(Change change, int directory, const char* given, Call call) {
  const PresentPath path(given);
  Naming naming(change, {directory, path.get()});
  return naming.done(call(path.get()));
}

}  // namespace

CKPT_EXPORT int unlinkat(int directory, const char* given, int flags) noexcept {
  return change_entry(Change::Remove, directory, given,
                      [&](const char* path) { return CKPT_NEXT(unlinkat)(directory, path, flags); });
}

CKPT_EXPORT int unlink(const char* given) noexcept {
  return change_entry(Change::Remove, AT_FDCWD, given, CKPT_NEXT(unlink).get());
}

CKPT_EXPORT int rmdir(const char* given) noexcept {
  return change_entry(Change::Remove, AT_FDCWD, given, CKPT_NEXT(rmdir).get());
}

CKPT_EXPORT int remove(const char* given) noexcept {
  return change_entry(Change::Remove, AT_FDCWD, given, CKPT_NEXT(remove).get());
}

CKPT_EXPORT int shm_unlink(const char* name) {
  const std::string path = files::shared_memory_path(name);
  Naming naming(Change::Remove, {AT_FDCWD, path.c_str()});
  return naming.done(CKPT_NEXT(shm_unlink)(files::shared_memory_name(path)));
}

CKPT_EXPORT int renameat2(int from_directory, const char* from, int to_directory, const char* to,
                          unsigned flags) noexcept {
  const PresentPath source(from);
  const PresentPath target(to);
  Naming naming((flags & RENAME_EXCHANGE) != 0 ? Change::Exchange : Change::Rename,
                {from_directory, source.get()}, {to_directory, target.get()});
  return naming.done(CKPT_NEXT(renameat2)(from_directory, source.get(), to_directory, target.get(), flags));
}

CKPT_EXPORT int renameat(int from_directory, const char* from, int to_directory, const char* to) noexcept {
  return ::renameat2(from_directory, from, to_directory, to, 0);
}

CKPT_EXPORT int rename(const char* from, const char* to) noexcept {
  return ::renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

CKPT_EXPORT int mkdirat(int directory, const char* given, mode_t mode) noexcept {
  return change_entry(Change::MakeDirectory, directory, given,
                      [&](const char* path) { return CKPT_NEXT(mkdirat)(directory, path, mode); });
}

CKPT_EXPORT int mkdir(const char* given, mode_t mode) noexcept { return ::mkdirat(AT_FDCWD, given, mode); }

CKPT_EXPORT int linkat(int from_directory, const char* from, int directory, const char* given,
                       int flags) noexcept {
  return change_entry(Change::Make, directory, given, [&](const char* path) {
    return CKPT_NEXT(linkat)(from_directory, PresentPath(from).get(), directory, path, flags);
  });
}

CKPT_EXPORT int link(const char* from, const char* given) noexcept {
  return ::linkat(AT_FDCWD, from, AT_FDCWD, given, 0);
}

CKPT_EXPORT int symlinkat(const char* target, int directory, const char* given) noexcept {
  return change_entry(Change::Make, directory, given, [&](const char* path) {
    return CKPT_NEXT(symlinkat)(PresentPath(target).get(), directory, path);
  });
}

CKPT_EXPORT int symlink(const char* target, const char* given) noexcept {
  return ::symlinkat(target, AT_FDCWD, given);
}

CKPT_EXPORT int mknodat(int directory, const char* given, mode_t mode, dev_t device) noexcept {
  return change_entry(Change::Make, directory, given,
                      [&](const char* path) { return CKPT_NEXT(mknodat)(directory, path, mode, device); });
}

CKPT_EXPORT int mknod(const char* given, mode_t mode, dev_t device) noexcept {
  return ::mknodat(AT_FDCWD, given, mode, device);
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-non-const-parameter): for programs built before glibc 2.33
CKPT_EXPORT int __xmknodat(int /*version*/, int directory, const char* given, mode_t mode,
                           dev_t* device) noexcept {
  return ::mknodat(directory, given, mode, *device);
}

CKPT_EXPORT int __xmknod(int /*version*/, const char* given, mode_t mode, dev_t* device) noexcept {
  return ::mknodat(AT_FDCWD, given, mode, *device);
}
// NOLINTEND(bugprone-reserved-identifier,readability-non-const-parameter)

CKPT_EXPORT int mkfifoat(int directory, const char* given, mode_t mode) noexcept {
  return ::mknodat(directory, given, mode | S_IFIFO, 0);
}

CKPT_EXPORT int mkfifo(const char* given, mode_t mode) noexcept { return ::mkfifoat(AT_FDCWD, given, mode); }

CKPT_EXPORT int fchmodat(int directory, const char* given, mode_t mode, int flags) noexcept {
  const PresentPath path(given);
  const files::Permitting permitting({directory, path.get()}, (flags & AT_SYMLINK_NOFOLLOW) != 0
                                                                  ? base::LastLink::Keep
                                                                  : base::LastLink::Follow);
  return CKPT_NEXT(fchmodat)(directory, path.get(), mode, flags);
}

CKPT_EXPORT int chmod(const char* given, mode_t mode) noexcept {
  return ::fchmodat(AT_FDCWD, given, mode, 0);
}

CKPT_EXPORT int lchmod(const char* given, mode_t mode) noexcept {
  return ::fchmodat(AT_FDCWD, given, mode, AT_SYMLINK_NOFOLLOW);
}

CKPT_EXPORT int fchmod(int fd, mode_t mode) noexcept {
  const files::Permitting permitting({fd, ""}, base::LastLink::Follow);
  return CKPT_NEXT(fchmod)(fd, mode);
}

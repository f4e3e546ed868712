#include "base/paths.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "base/scoped_fd.hpp"

namespace base {
namespace {

constexpr int kMostLinks = 40;

std::optional<std::string> resolve_directory(int at, const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (at == AT_FDCWD && path == "." && ::syscall(SYS_getcwd, resolved.data(), resolved.size()) > 0 &&
      resolved.front() == '/')
    return resolved.data();
  const base::ScopedFd directory(::openat(at, path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (directory) return link_target(proc_path(directory.get()));
  if (errno != EMFILE && errno != ENFILE) return std::nullopt;
  // Removing and renaming still work without a free descriptor, so they must not pass unseen.
  const std::string whole = at == AT_FDCWD || path.starts_with('/') ? path : joined_path(proc_path(at), path);
  if (::realpath(whole.c_str(), resolved.data()) == nullptr) return std::nullopt;
  return resolved.data();
}

}  // namespace

std::int64_t modified_at(const Status& status) {
  return std::int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
}

// By system call, since libc's names lead to the interposers, which show the application other identities.
std::optional<Status> status_of(int fd) {
  Status status{};
  return ::syscall(SYS_fstat, fd, &status) == 0 ? std::optional(status) : std::nullopt;
}

std::optional<Status> status_of(const std::string& path) {
  Status status{};
  return ::syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0
             ? std::optional(status)
             : std::nullopt;
}

ino_t inode_at(const std::string& path) { return status_of(path).value_or(Status{}).st_ino; }

std::string joined_path(const std::string& directory, std::string_view name) {
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
}

std::optional<FreshStatus> fresh_status(int at, const char* path) {
  struct statx status {};
  const int how = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC;
  if (::statx(at, path, how, STATX_BASIC_STATS | STATX_BTIME, &status) != 0) return std::nullopt;
  const auto time = [](statx_timestamp stamp) { return stamp.tv_sec * 1'000'000'000 + stamp.tv_nsec; };
  return FreshStatus{status.stx_ino, status.stx_size,
                     (status.stx_mask & STATX_BTIME) != 0 ? time(status.stx_btime) : 0,
                     time(status.stx_mtime), time(status.stx_ctime)};
}

void set_modified(int fd, std::int64_t nanoseconds) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {nanoseconds / kSecond, nanoseconds % kSecond}}};
  ::futimens(fd, times.data());
}

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

bool is_within(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  return path.size() == directory.size() || directory.ends_with('/') || path[directory.size()] == '/';
}

std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
  return size > 0 ? std::string(target.data(), static_cast<std::size_t>(size)) : std::string();
}

std::string proc_path(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

std::optional<std::string> resolve(int at, const char* path, LastLink last) {
  std::string rest = path;
  for (int links = 0; links < kMostLinks && !rest.empty(); ++links) {
    while (rest.size() > 1 && rest.ends_with('/')) rest.pop_back();
    const std::string name = name_of(rest);
    if (name.empty() || name == "." || name == "..") return resolve_directory(at, rest);
    const std::optional<std::string> directory = resolve_directory(at, parent_of(rest));
    if (!directory) break;
    std::string whole = joined_path(*directory, name);
    const std::string target = last == LastLink::Follow ? link_target(whole) : std::string();
    if (target.empty()) return whole;
    rest = target.starts_with('/') ? target : joined_path(*directory, target);
  }
  return std::nullopt;
}

}  // namespace base

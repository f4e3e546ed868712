#include "process/files/paths.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <map>
#include <set>

#include "base/immortal.hpp"
#include "base/scoped_fd.hpp"
#include "process/files/proc.hpp"
#include "store/file_use.hpp"

namespace process::files {
namespace {

constexpr int kMostLinks = 40;
constexpr std::size_t kMostFurtherNames = 4096;

auto& further_names() { return base::immortal<std::map<FileId, std::string>, NewName>(); }

std::string join(const std::string& directory, std::string_view name) {
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
}

std::optional<std::string> resolve_directory(int at, const std::string& path) {
  const base::ScopedFd directory(::openat(at, path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (directory) return link_target(proc_path(directory.get()));
  if (errno != EMFILE && errno != ENFILE) return std::nullopt;
  // Removing and renaming still work without a free descriptor, so they must not pass unseen.
  const std::string whole = at == AT_FDCWD || path.starts_with('/') ? path : join(proc_path(at), path);
  std::array<char, PATH_MAX> resolved;
  if (::realpath(whole.c_str(), resolved.data()) == nullptr) return std::nullopt;
  return resolved.data();
}

// Journals hold resolved paths, so a pattern's leading directories must be resolved too.
std::string resolve_pattern(const std::string& pattern) {
  if (!pattern.starts_with('/') || pattern == "/") return pattern;
  if (auto whole = resolve(AT_FDCWD, pattern.c_str(), LastLink::Follow)) return *whole;
  return join(resolve_pattern(parent_of(pattern)), name_of(pattern));
}

}  // namespace

std::int64_t modified_at(const Status& status) { return store::nanoseconds(status.st_mtim); }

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

std::optional<std::string> current_name(int fd, const Status& status) {
  if (status.st_nlink == 0) return std::nullopt;
  std::string path = link_target(proc_path(fd));
  // NFS gives a removed file such a name for as long as it is open.
  if (name_of(path).starts_with(".nfs")) return std::nullopt;
  const auto leads_there = [&](const std::string& name) {
    const std::optional<Status> named = status_of(name);
    return named && id_of(*named) == id_of(status);
  };
  if (leads_there(path)) return path;
  const auto other = further_names().find(id_of(status));
  if (other != further_names().end() && leads_there(other->second)) return other->second;
  return std::nullopt;
}

void note_new_name(const std::string& path, NewName kind) {
  std::map<FileId, std::string>& names = further_names();
  if (kind == NewName::Renamed && names.empty()) return;
  const std::optional<Status> status = status_of(path);
  if (!status || !S_ISREG(status->st_mode) || (kind == NewName::Renamed && !names.contains(id_of(*status))))
    return;
  if (names.size() >= kMostFurtherNames) {
    std::set<FileId> open;
    for (const int fd : open_descriptors()) open.insert(id_of(status_of(fd).value_or(Status{})));
    std::erase_if(names, [&](const auto& name) { return !open.contains(name.first); });
  }
  names[id_of(*status)] = path;
}

std::optional<std::string> resolve(int at, const char* path, LastLink last) {
  std::string rest = path;
  for (int links = 0; links < kMostLinks && !rest.empty(); ++links) {
    while (rest.size() > 1 && rest.ends_with('/')) rest.pop_back();
    const std::string name = name_of(rest);
    if (name.empty() || name == "." || name == "..") return resolve_directory(at, rest);
    const std::optional<std::string> directory = resolve_directory(at, parent_of(rest));
    if (!directory) break;
    std::string whole = join(*directory, name);
    const std::string target = last == LastLink::Follow ? link_target(whole) : std::string();
    if (target.empty()) return whole;
    rest = target.starts_with('/') ? target : join(*directory, target);
  }
  return std::nullopt;
}

std::string moved_path(const std::vector<base::PathMapping>& map, const std::string& path) {
  const bool moved_deeper = std::ranges::any_of(map, [&](const base::PathMapping& mapping) {
    return is_within(mapping.to, mapping.from) && is_within(path, mapping.to);
  });
  return moved_deeper ? path : base::map_path(map, path);
}

bool is_kernel_path(std::string_view path) {
  return is_within(path, "/proc") || is_within(path, "/sys") ||
         (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

bool is_gpu(std::string_view path, const Status& status) {
  if (!S_ISCHR(status.st_mode)) return false;
  const std::string name = name_of(path);
  const std::string directory = name_of(parent_of(path));
  return name.starts_with("nvidia") || name == "kfd" || name == "dxg" || directory == "dri" ||
         directory == "accel";
}

Exclusions::Exclusions(const base::Settings& settings)
    : own_prefix_(join(resolve_pattern(settings.dir), "ckptpmpi-")) {
  for (const std::string& pattern : settings.files_exclude) patterns_.push_back(resolve_pattern(pattern));
}

bool Exclusions::contains(const std::string& path) const {
  // A JVM's counters are named after its pid, so by a restart the file may be another JVM's.
  if (is_kernel_path(path) || path.starts_with(own_prefix_) || path.starts_with("/tmp/hsperfdata_"))
    return true;
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    return is_within(path, pattern) || ::fnmatch(pattern.c_str(), path.c_str(), FNM_LEADING_DIR) == 0;
  });
}

}  // namespace process::files

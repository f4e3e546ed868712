// Names and identities of files.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace process::files {

// Means something on one host, while the file exists.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;
};

using Status = struct stat;

inline FileId id_of(const Status& status) { return {status.st_dev, status.st_ino}; }
inline std::uint64_t size_of(const Status& status) { return static_cast<std::uint64_t>(status.st_size); }
std::int64_t modified_at(const Status& status);  // in nanoseconds

std::optional<Status> status_of(int fd);
std::optional<Status> status_of(const std::string& path);  // of a symbolic link itself
ino_t inode_at(const std::string& path);                   // likewise; 0 if nothing is there

std::string parent_of(std::string_view path);
std::string name_of(std::string_view path);
bool is_within(std::string_view path, std::string_view directory);  // or is that directory

std::string link_target(const std::string& path);  // empty if it is no symbolic link
std::string proc_path(int fd);                     // opens the same file as `fd`, even one without a name

// The name under which the file open at `fd` can be found now: the one that it was opened by, or once that
// has been removed, one that the application has linked it to. Neither function is thread-safe.
std::optional<std::string> current_name(int fd, const Status& status);
enum class NewName { Linked, Renamed };
void note_new_name(const std::string& path, NewName kind);

enum class LastLink { Follow, Keep };

// `path`, taken relative to the directory `at`, made absolute and free of symbolic links. The file need not
// exist. None if its directory does not.
std::optional<std::string> resolve(int at, const char* path, LastLink last);

// Applies CKPT_PATH_MAP, except to a path that it has been applied to already.
std::string moved_path(const std::vector<base::PathMapping>& map, const std::string& path);

// The paths that are never rolled back: CKPT_FILES_EXCLUDE, the kernel's file systems and our own files.
class Exclusions {
 public:
  explicit Exclusions(const base::Settings& settings);

  bool contains(const std::string& path) const;

 private:
  std::string own_prefix_;
  std::vector<std::string> patterns_;
};

bool is_kernel_path(std::string_view path);

// By the names that drivers give their nodes, in /dev or wherever a container has them.
bool is_gpu(std::string_view path, const Status& status);

}  // namespace process::files

// Names and identities of files.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace base {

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

// Times are in nanoseconds.
struct FreshStatus {
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t born = 0;  // 0 where the file system does not tell
  std::int64_t modified = 0;
  std::int64_t changed = 0;

  // Rather than emptied, renamed or given a time.
  bool was_last_written() const { return size > 0 && modified == changed; }
};

// A network file system does not answer this from its cache, which may lack what other hosts have written,
// and it drops such stale pages. An empty `path` means the file that is open as `at`. Of a symbolic link
// itself.
std::optional<FreshStatus> fresh_status(int at, const char* path);

void set_modified(int fd, std::int64_t nanoseconds);

std::string parent_of(std::string_view path);
std::string joined_path(const std::string& directory, std::string_view name);
std::string name_of(std::string_view path);
bool is_within(std::string_view path, std::string_view directory);  // or is that directory

std::string link_target(const std::string& path);  // empty if it is no symbolic link
std::string proc_path(int fd);                     // opens the same file as `fd`, even one without a name

enum class LastLink { Follow, Keep };

// `path`, taken relative to the directory `at`, made absolute and free of symbolic links. The file need not
// exist. None if its directory does not.
std::optional<std::string> resolve(int at, const char* path, LastLink last);

}  // namespace base

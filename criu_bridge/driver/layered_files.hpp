// Mapped files on overlayfs, which is the root of most containers.
//
// A CRIU without privilege opens each mapped file by its path, and gives up unless stat() shows the device
// and inode that /proc/PID/smaps has. On overlayfs the two differ for one and the same file. So the writer
// proves by itself that the path leads to the mapped file, and CRIU is shown an smaps with stat()'s numbers.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace criu_bridge {

// The smaps of a process that is asleep, or nothing if the kernel's will do. A path that leads to another
// file than the mapped one keeps its numbers, so that CRIU still refuses it. Throws base::Error.
std::optional<std::string> mappings_as_stat_shows_them(pid_t snapshot);

}  // namespace criu_bridge

// Reads /proc and /sys with raw system calls, so that no interposer sees it.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/range.hpp"
#include "platform/arch.hpp"

namespace platform {

// Empty if it cannot be read.
std::string read_kernel_file(const std::string& path);

// The number that follows `label` at the start of a line.
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view label, int radix = 10);

// Tells this run of this host's kernel from every other. Empty if it cannot be read.
std::string boot_id();

// /proc shows a file that has lost its name under that name and a mark. The first gives nothing for any other
// path, and the second leaves it as it is. Async-signal-safe.
std::optional<std::string_view> name_before_deletion(std::string_view path);
inline std::string_view without_deletion_mark(std::string_view path) {
  return name_before_deletion(path).value_or(path);
}

// In rising order. Throws base::Error.
std::vector<pid_t> thread_ids();
std::string thread_name(pid_t tid);

// Takes the first line off `text`. Async-signal-safe.
std::string_view take_line(std::string_view& text);

// For a file whose lines are shorter than `Room`. Async-signal-safe.
template <std::size_t Room, class Visit>
void for_each_line(const char* path, Visit visit) {
  std::array<char, Room> text;
  const long fd = arch::system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  std::size_t kept = 0;
  for (long got = 0; (got = arch::system_call(SYS_read, fd, text.data() + kept, text.size() - kept)) > 0;) {
    std::string_view rest(text.data(), kept + static_cast<std::size_t>(got));
    while (rest.find('\n') != std::string_view::npos) visit(take_line(rest));
    kept = rest.size();
    std::memmove(text.data(), rest.data(), kept);
  }
  arch::system_call(SYS_close, fd);
}

struct Mapping {
  base::Range range;
  int protection = 0;
  bool shared = false;
  std::string_view path;
};
// Reads a line of /proc/self/maps; any other line of smaps gives nothing. Async-signal-safe.
std::optional<Mapping> parse_mapping(std::string_view line);

}  // namespace platform

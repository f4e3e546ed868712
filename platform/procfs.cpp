#include "platform/procfs.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "base/error.hpp"
#include "platform/arch.hpp"

namespace platform {
namespace {

using arch::system_call;

// Returns 0 or -errno.
long read_all(const char* path, long read_call, std::string& contents) {
  const long fd = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return fd;
  std::array<char, 4096> buffer;
  long got = 0;
  while ((got = system_call(read_call, fd, buffer.data(), buffer.size())) > 0) {
    contents.append(buffer.data(), static_cast<std::size_t>(got));
  }
  system_call(SYS_close, fd);
  return got;
}

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
}

}  // namespace

std::string read_kernel_file(const std::string& path) {
  std::string contents;
  if (read_all(path.c_str(), SYS_read, contents) < 0) contents.clear();
  return contents;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

std::optional<std::uint64_t> number_after(std::string_view text, std::string_view label, int radix) {
  while (!text.empty()) {
    std::string_view line = take_line(text);
    if (!line.starts_with(label)) continue;
    line.remove_prefix(label.size());
    skip_spaces(line);
    std::uint64_t number = 0;
    if (std::from_chars(line.begin(), line.end(), number, radix).ec == std::errc{}) return number;
  }
  return std::nullopt;
}

std::string boot_id() {
  const std::string text = read_kernel_file("/proc/sys/kernel/random/boot_id");
  return text.substr(0, text.find('\n'));
}

std::optional<std::string_view> name_before_deletion(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  if (!path.ends_with(kMark)) return std::nullopt;
  return path.substr(0, path.size() - kMark.size());
}

std::vector<pid_t> thread_ids() {
  std::string listing;
  if (const long result = read_all("/proc/self/task", SYS_getdents64, listing); result < 0) {
    base::fail("the threads cannot be listed in /proc/self/task: {}",
               base::errno_text(static_cast<int>(-result)));
  }
  std::vector<pid_t> tids;
  for (std::size_t at = 0; at < listing.size();) {
    const auto* entry = reinterpret_cast<const dirent64*>(listing.data() + at);
    if (const long tid = std::strtol(entry->d_name, nullptr, 10); tid > 0)
      tids.push_back(static_cast<pid_t>(tid));
    at += entry->d_reclen;
  }
  std::ranges::sort(tids);
  return tids;
}

std::string thread_name(pid_t tid) {
  const std::string text = read_kernel_file(fmt::format("/proc/self/task/{}/comm", tid));
  return text.substr(0, text.find('\n'));
}

std::optional<Mapping> parse_mapping(std::string_view line) {
  constexpr int kFieldsBeforePath = 5;
  Mapping mapping;
  const auto start = std::from_chars(line.begin(), line.end(), mapping.range.start, 16);
  if (start.ec != std::errc{} || start.ptr == line.end() || *start.ptr != '-') return std::nullopt;
  const char* modes = std::from_chars(start.ptr + 1, line.end(), mapping.range.end, 16).ptr;
  if (line.end() - modes < 5) return std::nullopt;
  mapping.protection = (modes[1] == 'r' ? PROT_READ : 0) | (modes[2] == 'w' ? PROT_WRITE : 0) |
                       (modes[3] == 'x' ? PROT_EXEC : 0);
  mapping.shared = modes[4] == 's';
  for (int field = 0; field < kFieldsBeforePath; ++field) {
    line.remove_prefix(std::min(line.size(), line.find(' ')));
    skip_spaces(line);
  }
  mapping.path = line;
  return mapping;
}

}  // namespace platform

// Reads /proc and /sys with raw system calls, so that no interposer sees it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "process/process.hpp"

namespace process {

// Empty if it cannot be read.
std::string read_kernel_file(const std::string& path);

// The number that follows `label` at the start of a line.
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view label, int radix = 10);

// In rising order. Throws base::Error.
std::vector<pid_t> thread_ids();
std::string thread_name(pid_t tid);

// Takes the first line off `text`. Async-signal-safe.
std::string_view take_line(std::string_view& text);

struct Mapping {
  Range range;
  int protection = 0;
  bool shared = false;
  std::string_view path;
};
// Reads a line of /proc/self/maps; any other line of smaps gives nothing. Async-signal-safe.
std::optional<Mapping> parse_mapping(std::string_view line);

}  // namespace process

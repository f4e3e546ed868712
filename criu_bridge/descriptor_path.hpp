// The path of another process's descriptor. Async-signal-safe.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

namespace criu_bridge {

class DescriptorPath {
 public:
  DescriptorPath(pid_t pid, int fd) {
    constexpr int kMostDigits = 11;
    char* next = std::ranges::copy(std::string_view("/proc/"), text_.data()).out;
    next = std::to_chars(next, next + kMostDigits, pid).ptr;
    next = std::ranges::copy(std::string_view("/fd/"), next).out;
    std::to_chars(next, next + kMostDigits, fd);
  }

  const char* text() const { return text_.data(); }

 private:
  std::array<char, 40> text_{};
};

}  // namespace criu_bridge

// The one exception type. Its text is for users: what failed, why, and what to do.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace base {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline std::string errno_text(int number) { return std::generic_category().message(number); }

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(fmt::format(text, std::forward<Args>(args)...));
}

// Throws "<text>: <what errno says>".
template <class... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> text, Args&&... args) {
  const int number = errno;
  throw Error(fmt::format(text, std::forward<Args>(args)...) + ": " + errno_text(number));
}

// Keeps a checkpoint from being taken now, but may be gone if the job runs on for a moment.
class PassingError : public Error {
 public:
  // One that `will_pass` is waited for until the attempt times out, and any other for seconds.
  explicit PassingError(const std::string& what, bool will_pass = false)
      : Error(what), will_pass(will_pass) {}

  bool will_pass;
};

}  // namespace base

// Messages to standard error. Each line is one write(2): stdio is never used, since a parked thread may hold
// its locks. Events of the whole job are logged by one rank only.
#pragma once

#include <fmt/core.h>

#include <string_view>

namespace base {

enum class LogLevel { Trace, Debug, Info, Warn, Error, Critical, Off };

void set_log_level(LogLevel level);
bool log_enabled(LogLevel level);
void log_line(LogLevel level, std::string_view line);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> text, Args&&... args) {
  if (log_enabled(level)) log_line(level, fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
void debug(fmt::format_string<Args...> text, Args&&... args) {
  log(LogLevel::Debug, text, std::forward<Args>(args)...);
}

template <class... Args>
void info(fmt::format_string<Args...> text, Args&&... args) {
  log(LogLevel::Info, text, std::forward<Args>(args)...);
}

template <class... Args>
void warn(fmt::format_string<Args...> text, Args&&... args) {
  log(LogLevel::Warn, text, std::forward<Args>(args)...);
}

template <class... Args>
void error(fmt::format_string<Args...> text, Args&&... args) {
  log(LogLevel::Error, text, std::forward<Args>(args)...);
}

}  // namespace base

#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

namespace base {
namespace {

// Holds no lock and no state, so it works in a restored process whatever other threads were doing at the cut.
class StderrSink final : public spdlog::sinks::sink {
 public:
  void log(const spdlog::details::log_msg& message) override {
    std::string line = "ckptpmpi: ";
    if (message.level != spdlog::level::info) {
      const auto name = spdlog::level::to_string_view(message.level);
      line.append(name.data(), name.size()).append(": ");
    }
    line.append(message.payload.data(), message.payload.size()).push_back('\n');
    const int saved = errno;
    while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
    }
    errno = saved;
  }
  void flush() override {}
  void set_pattern(const std::string&) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter>) override {}
};

// Never destroyed: exit handlers and the control thread log while static objects are going away.
spdlog::logger& logger() {
  static auto* const instance = new spdlog::logger("ckptpmpi", std::make_shared<StderrSink>());
  return *instance;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  static_assert(static_cast<int>(LogLevel::Off) == spdlog::level::off);
  return static_cast<spdlog::level::level_enum>(level);
}

}  // namespace

void set_log_level(LogLevel level) { logger().set_level(to_spdlog(level)); }

bool log_enabled(LogLevel level) { return logger().should_log(to_spdlog(level)); }

void log_line(LogLevel level, std::string_view line) {
  logger().log(to_spdlog(level), spdlog::string_view_t(line.data(), line.size()));
}

}  // namespace base

#include "control/allocation.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/scope_exit.hpp"
#include "control/channel.hpp"

namespace control {
namespace {

constexpr base::Seconds kTimeForSqueue{20};
constexpr std::size_t kLongestOutput = std::size_t{1} << 20;

std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Ours, less what would load this library into squeue or change what it prints, and with times as seconds
// since 1970.
std::vector<char*> squeue_environment() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("LD_PRELOAD=") && !text.starts_with("SQUEUE_") &&
        !text.starts_with("SLURM_TIME_FORMAT=")) {
      kept.push_back(*entry);
    }
  }
  kept.push_back(const_cast<char*>("SLURM_TIME_FORMAT=%s"));
  kept.push_back(nullptr);
  return kept;
}

std::string run_squeue(const char* job) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) base::fail_errno("cannot make a pipe");
  const base::ScopedFd output(ends[0]);
  base::ScopedFd write_end(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  const base::ScopeExit destroy([&] { ::posix_spawn_file_actions_destroy(&actions); });
  ::posix_spawn_file_actions_adddup2(&actions, write_end.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  const std::array<const char*, 6> words{"squeue", "--noheader", "--format=%A %e", "--jobs", job, nullptr};
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, words[0], &actions, nullptr, const_cast<char* const*>(words.data()),
                                   squeue_environment().data());
  if (error != 0) base::fail("cannot run squeue: {}", base::errno_text(error));
  write_end.reset();
  const base::ScopeExit reap([&] {
    if (::waitpid(pid, nullptr, WNOHANG) != 0) return;
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  });

  std::string text;
  for (const base::Deadline deadline = base::deadline_in(kTimeForSqueue); text.size() < kLongestOutput;) {
    if (base::Clock::now() >= deadline) base::fail("squeue did not answer");
    pollfd ready{output.get(), POLLIN, 0};
    wait_for({&ready, 1}, deadline);
    if (ready.revents == 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t got = ::read(output.get(), buffer.data(), buffer.size());
    if (got <= 0) break;
    text.append(buffer.data(), static_cast<std::size_t>(got));
  }
  return text;
}

std::string end_time_of(const char* job) {
  // Slurm sets this from version 23.02 on.
  if (const char* end = std::getenv("SLURM_JOB_END_TIME"); end != nullptr && whole_number(end)) return end;
  // One element of a job array shares its id with the array, and then the others are listed too.
  const std::string lines = '\n' + run_squeue(job);
  const std::string key = fmt::format("\n{} ", job);
  const std::size_t found = lines.find(key);
  if (found == std::string::npos) base::fail("squeue does not list it");
  const std::size_t start = found + key.size();
  return lines.substr(start, lines.find('\n', start) - start);
}

std::optional<base::Seconds> slurm_time_left(const char* job) {
  const std::string text = end_time_of(job);
  if (text == "NONE" || text == "Unknown") return std::nullopt;
  const std::optional<std::uint64_t> end = whole_number(text);
  if (!end) base::fail("squeue gave \"{:.40}\" as its end", text);
  return base::Seconds(static_cast<double>(*end)) - std::chrono::system_clock::now().time_since_epoch();
}

}  // namespace

std::optional<base::Seconds> time_left(std::optional<base::Seconds> walltime, base::Seconds since_launch) {
  const base::Deadline asked = base::Clock::now();
  std::optional<base::Seconds> left;
  if (const char* job = std::getenv("SLURM_JOB_ID"); job != nullptr && whole_number(job)) {
    try {
      left = slurm_time_left(job);
    } catch (const base::Error& error) {
      base::log(walltime ? base::LogLevel::Debug : base::LogLevel::Warn,
                "the end of Slurm job {} is unknown ({}); set CKPT_WALLTIME to stop in time", job,
                error.what());
    }
  }
  if (!walltime) return left;
  const base::Seconds own = *walltime - since_launch - (base::Clock::now() - asked);
  return std::min(own, left.value_or(own));
}

}  // namespace control

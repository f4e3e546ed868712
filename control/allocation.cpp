#include "control/allocation.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/command_output.hpp"
#include "base/error.hpp"
#include "base/log.hpp"

namespace control {
namespace {

constexpr base::Seconds kTimeForSqueue{20};

std::optional<std::uint64_t> whole_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Ours, less what would load this library into squeue or change what it prints, and with times as seconds
// since 1970.
std::vector<std::string> squeue_environment() {
  std::vector<std::string> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("LD_PRELOAD=") && !text.starts_with("SQUEUE_") &&
        !text.starts_with("SLURM_TIME_FORMAT=")) {
      kept.emplace_back(text);
    }
  }
  kept.emplace_back("SLURM_TIME_FORMAT=%s");
  return kept;
}

std::string end_time_of(const char* job) {
  // Slurm sets this from version 23.02 on.
  if (const char* end = std::getenv("SLURM_JOB_END_TIME"); end != nullptr && whole_number(end)) return end;
  // One element of a job array shares its id with the array, and then the others are listed too.
  const std::string lines = '\n' + base::output_of({"squeue", "--noheader", "--format=%A %e", "--jobs", job},
                                                   squeue_environment(), kTimeForSqueue);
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

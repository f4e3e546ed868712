#include "job/interval.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "job/lock.hpp"
#include "job/place.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace job {
namespace {

using base::Seconds;

// The first checkpoint is also the measurement, so it does not wait long.
constexpr Seconds kGuessedCost{1};
constexpr Seconds kLongestUnmeasured{600};
constexpr Seconds kShortestInterval{1};
constexpr std::size_t kLongestHistory = 4096;
constexpr double kMicrosPerSecond = 1e6;

// What a launch last wrote.
struct History {
  IntervalBasis basis;
  std::uint64_t launch = 0;
  Seconds earlier_launches{};
  Seconds written{};  // since 1970
  bool is_saved = false;
};

std::string history_path(const std::string& dir) { return Place(dir).file("interval"); }

std::uint64_t launch_that_owns(const std::string& dir) { return store::checksum(lock_token(dir)); }

Seconds unix_time() { return std::chrono::system_clock::now().time_since_epoch(); }

std::uint64_t micros(Seconds span) {
  return static_cast<std::uint64_t>(std::ceil(std::max(span.count(), 0.0) * kMicrosPerSecond));
}

std::string encode_history(const History& history) {
  const IntervalBasis& basis = history.basis;
  return store::Numbers{{{"cost_us", micros(basis.cost.value_or(Seconds{}))},
                         {"host_mtbf_us", micros(basis.host_mtbf)},
                         {"hosts", basis.hosts},
                         {"failures", basis.failures},
                         {"run_us", micros(basis.time_run)},
                         {"launch", history.launch},
                         {"earlier_us", micros(history.earlier_launches)},
                         {"written_us", micros(history.written)},
                         {"is_saved", history.is_saved ? 1U : 0U}}}
      .encode();
}

std::optional<History> read_history(const std::string& dir) try {
  const std::optional<std::string> text = store::read_whole(history_path(dir), kLongestHistory);
  if (!text) return std::nullopt;
  const store::Numbers numbers = store::Numbers::decode(*text);
  const auto span = [&](const char* name) {
    return Seconds(static_cast<double>(numbers.at(name)) / kMicrosPerSecond);
  };
  return History{.basis = {.cost = numbers.at("cost_us") != 0 ? std::optional(span("cost_us")) : std::nullopt,
                           .host_mtbf = span("host_mtbf_us"),
                           .hosts = std::max<std::uint64_t>(numbers.at("hosts"), 1),
                           .failures = numbers.at("failures"),
                           .time_run = span("run_us")},
                 .launch = numbers.at("launch"),
                 .earlier_launches = span("earlier_us"),
                 .written = span("written_us"),
                 .is_saved = numbers.at("is_saved") != 0};
} catch (const base::Error& error) {
  base::warn("the record of the job's failures, {}, is passed over: {}", history_path(dir), error.what());
  return std::nullopt;
}

// On average a launch fails half an interval after its last checkpoint, and surely before the next launch.
Seconds time_run_unrecorded(const History& failed) {
  return std::clamp(unix_time() - failed.written, Seconds{}, failed.basis.interval() / 2);
}

std::string rough(Seconds span) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  for (const auto& [unit, name] : {std::pair{kDay, "days"}, {kHour, "h"}, {kMinute, "min"}}) {
    if (span.count() >= 2 * unit) return fmt::format("{:.1f} {}", span.count() / unit, name);
  }
  return fmt::format("{:.3g} s", span.count());
}

}  // namespace

Seconds best_interval(Seconds cost, Seconds mtbf) {
  if (cost >= 2 * mtbf) return mtbf + cost;
  const double ratio = cost / (2 * mtbf);
  return 2 * mtbf * std::sqrt(ratio) * (1 + std::sqrt(ratio) / 3 + ratio / 9);
}

Seconds IntervalBasis::mtbf() const {
  const Seconds expected = host_mtbf / static_cast<double>(hosts);
  return failures == 0 ? expected : std::min(expected, time_run / static_cast<double>(failures));
}

Seconds IntervalBasis::interval() const {
  const Seconds best = std::max(best_interval(cost.value_or(kGuessedCost), mtbf()), kShortestInterval);
  return cost ? best : std::min(best, kLongestUnmeasured);
}

std::string IntervalBasis::describe() const {
  const std::string evidence =
      mtbf() < host_mtbf / static_cast<double>(hosts)
          ? fmt::format("{} failure{} in {} of running", failures, failures == 1 ? "" : "s", rough(time_run))
          : fmt::format("CKPT_MTBF of {}, on {} host{}", rough(host_mtbf), hosts, hosts == 1 ? "" : "s");
  return fmt::format("every {}: {}, and the job is expected to fail every {} ({})", rough(interval()),
                     cost ? "a checkpoint takes " + rough(*cost) : "no checkpoint has been measured yet",
                     rough(mtbf()), evidence);
}

AutoInterval::AutoInterval(std::string dir, const Start& start)
    : dir_(std::move(dir)), launched_(start.launched), launch_(launch_that_owns(dir_)) {
  if (const std::optional<History> last = read_history(dir_)) {
    basis_ = last->basis;
    earlier_launches_ = last->launch == launch_ ? last->earlier_launches : basis_.time_run;
    if (last->launch != launch_ && !last->is_saved) {
      ++basis_.failures;
      earlier_launches_ += time_run_unrecorded(*last);
    }
  }
  if (!basis_.cost && start.last_cost > Seconds{}) basis_.cost = start.last_cost;
  basis_.host_mtbf = start.host_mtbf;
  basis_.hosts = static_cast<std::uint64_t>(start.hosts);
  record(false);
}

// Each checkpoint counts as much as all before it, so the cost follows a job that grows or settles.
void AutoInterval::note_checkpoint(Seconds cost, bool is_last) {
  basis_.cost = (basis_.cost.value_or(cost) + cost) / 2;
  record(is_last);
}

void AutoInterval::record(bool is_saved) {
  basis_.time_run = earlier_launches_ + (base::Clock::now() - launched_);
  try {
    store::replace_file(history_path(dir_),
                        encode_history({basis_, launch_, earlier_launches_, unix_time(), is_saved}));
  } catch (const base::Error& error) {
    base::warn("later launches will not know what checkpoints have cost: {}", error.what());
  }
}

std::optional<IntervalBasis> present_interval(const std::string& dir) {
  const std::optional<History> history = read_history(dir);
  return history && history->launch == launch_that_owns(dir) ? std::optional(history->basis) : std::nullopt;
}

void forget_failures(const std::string& dir) { ::unlink(history_path(dir).c_str()); }

}  // namespace job

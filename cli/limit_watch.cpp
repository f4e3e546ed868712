#include "cli/limit_watch.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/quiet_thread.hpp"
#include "control/allocation.hpp"
#include "control/client.hpp"
#include "job/lock.hpp"
#include "job/place.hpp"

namespace cli {
namespace {

// Slurm's controller serves the whole cluster, so the questions come often only towards the end.
constexpr base::Seconds kShortestPause{2};
constexpr base::Seconds kLongestPause{300};
constexpr double kQuestionsInTimeLeft = 4;

// Returns how long to wait before the next time.
base::Seconds pass_limit_on(const std::string& dir, base::Seconds pause) {
  try {
    const std::optional<std::string> contact =
        job::is_owned_by_this_allocation(dir) ? job::Place(dir).contact() : std::nullopt;
    if (!contact) return kShortestPause;
    pause = std::min(2 * pause, kLongestPause);  // if Slurm does not answer
    const std::optional<base::Seconds> left = control::ask_for_time_left();
    pause = left ? std::clamp(*left / kQuestionsInTimeLeft, kShortestPause, kLongestPause) : kLongestPause;
    control::tell_time_left(*contact, left);
  } catch (const base::Error& error) {
    base::debug("the job keeps the time limit that it knows: {}", error.what());
  }
  return pause;
}

}  // namespace

LimitWatch::LimitWatch(const std::string& dir) {
  if (!control::is_in_allocation()) return;
  thread_ = base::quiet_thread([dir, end = end_.get_future()] {
    for (base::Seconds pause = kShortestPause; end.wait_for(pause) == std::future_status::timeout;)
      pause = pass_limit_on(dir, pause);
  });
}

LimitWatch::~LimitWatch() {
  end_.set_value();
  if (thread_.joinable()) thread_.join();
}

}  // namespace cli

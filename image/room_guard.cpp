#include "image/room_guard.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <span>
#include "base/log.hpp"
#include "base/quiet_thread.hpp"
#include "criu_bridge/child.hpp"

namespace image {
namespace {

constexpr double kFastestUsePerCore = 4e9;  // bytes a second
constexpr base::Seconds kSoonestLook{0.002};
constexpr base::Seconds kLatestLook{0.1};
constexpr long kPidfdSendSignal = 424;

void offer_to_oom_killer(pid_t process) {
  const base::ScopedFd file(
      ::open(fmt::format("/proc/{}/oom_score_adj", process).c_str(), O_WRONLY | O_CLOEXEC));
  base::write_all(file.get(), "1000", 4);
}

}  // namespace

RoomGuard::RoomGuard(const criu_bridge::WriteRequest& request, const std::vector<pid_t>& snapshots)
    : hold_(request.guard.rank),
      bytes_per_second_(kFastestUsePerCore * static_cast<double>(request.guard.cores)),
      was_tight_(request.guard.is_tight) {
  offer_to_oom_killer(::getpid());  // also for a job that waits: rather the checkpoint than a rank
  if (request.guard.reserve == 0) return;
  for (const pid_t snapshot : snapshots) {
    snapshots_.push_back(criu_bridge::watch_for_end(snapshot));
    offer_to_oom_killer(snapshot);
  }
  // A large job can afford a larger reserve. A small one with room for all its copies needs none.
  const std::uint64_t quarter = gauge_.room() / 4;
  reserve_ = request.guard.is_tight ? std::max(request.guard.reserve, quarter)
                                    : std::min(request.guard.reserve, quarter);
  last_resort_ = std::min(request.guard.reserve, reserve_) / 4;
  thread_ = base::quiet_thread([this] { run(); });
}

base::Seconds RoomGuard::look() {
  const std::uint64_t room = gauge_.room();
  if (hold_.is_on()) held_seconds_ += base::seconds_since(last_look_);
  last_look_ = base::Clock::now();
  is_short_ = room < 2 * reserve_;
  if (is_short_) was_tight_ = true;
  // A hold that was lifted at the reserve itself would be back at once.
  if (room < reserve_ + (hold_.is_on() ? reserve_ / 4 : 0)) {
    hold_.apply();
  } else {
    hold_.lift();
  }
  if (room < last_resort_ && !has_killed_.exchange(true)) {
    for (const base::ScopedFd& snapshot : snapshots_)
      ::syscall(kPidfdSendSignal, snapshot.get(), SIGKILL, nullptr, 0);
  }
  const base::Seconds safe_for(static_cast<double>(room - std::min(room, reserve_)) / bytes_per_second_);
  return std::clamp(safe_for, kSoonestLook, kLatestLook);
}

void RoomGuard::run() {
  std::unique_lock lock(mutex_);
  for (base::Seconds pause{}; !ended_.wait_for(lock, pause, [this] { return is_ending_; });) {
    try {
      pause = look();
    } catch (const std::exception& error) {
      base::debug("cannot see how much memory is left: {}", error.what());
      pause = kSoonestLook;
    }
  }
  hold_.lift();
}

double RoomGuard::end() {
  if (thread_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      is_ending_ = true;
    }
    ended_.notify_all();
    thread_.join();
  }
  return held_seconds_;
}

bool RoomGuard::has_lost_snapshot() const {
  const auto has_ended = [](const base::ScopedFd& snapshot) {
    pollfd ended{snapshot.get(), POLLIN, 0};
    return ::poll(&ended, 1, 0) > 0;
  };
  return thread_.joinable() &&
         (has_killed_ ||
          (was_tight_ && std::ranges::any_of(std::span(snapshots_).subspan(dumped_), has_ended)));
}

}  // namespace image

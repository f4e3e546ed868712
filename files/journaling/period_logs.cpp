#include "files/journaling/period_logs.hpp"

#include <fcntl.h>

#include "base/assert.hpp"
#include "journal/activity.hpp"
#include "store/disk.hpp"

namespace files {
namespace {

// Wrappers and helpers that have the library preloaded hold this much too, for nothing.
constexpr std::uint64_t kMostEarlyData = std::uint64_t{64} << 20;
constexpr std::uint64_t kMostEarlyBytes = kMostEarlyData + (std::uint64_t{32} << 20);

}  // namespace

void PeriodLogs::enter(std::uint64_t period, int rank, int rank_pid, base::Seconds timeout) noexcept {
  CKPT_ASSERT(is_early());
  period_ = period;
  OutageGuard& guard = guard_.emplace(settings_, period, rank, rank_pid, timeout);
  if (is_overfull_) guard.give_up("it changed too much before MPI_Init");
  attempt([&] {
    for (auto& [name, log] : by_domain_) log.store(guard);
    if (!by_domain_.empty()) note_activity(journal::wall_time());
  });
}

std::uint64_t PeriodLogs::early_room() {
  std::uint64_t used = 0;
  for (auto& [name, log] : by_domain_) used += log.bytes_in_memory();
  if (used > kMostEarlyBytes) base::fail("no room is left");
  return kMostEarlyData - std::min(used, kMostEarlyData);
}

LogWriter& PeriodLogs::log_for(const std::string& path) {
  const std::string directory = path.starts_with('/') ? base::parent_of(path) : settings_.dir;
  LogWriter*& log = by_mount_[journal::mount_of(directory)];
  if (log == nullptr) {
    const journal::Domain domain = journal::domain_of(directory, settings_.dir);
    LogWriter& found = by_domain_.try_emplace(domain.name, domain).first->second;
    if (guard_ && !found.is_stored()) found.store(*guard_);
    log = &found;
  }
  return *log;
}

void PeriodLogs::note_activity(std::int64_t now) {
  if (!guard_) return;
  if (activity_text_.empty()) activity_text_ = journal::describe_activity();
  std::memcpy(activity_text_.data(), &now, sizeof now);
  const std::size_t size = std::min<std::uint64_t>(activity_text_.size(), journal::largest_file());
  guard_->insist([&] {
    const auto path = [&] { return journal::activity_path(guard_->period_dir(), guard_->rank()); };
    if (activity_.get() < 0) activity_.reset(store::open_private(path().c_str(), O_WRONLY));
    const int fd = activity_.get();
    if (fd >= 0 && ::pwrite(fd, activity_text_.data(), size, 0) >= 0) return;
    activity_.reset();
    base::fail_errno("cannot write {}", path());
  });
}

void PeriodLogs::end_hurry() noexcept {
  attempt([&] {
    for (auto& [name, log] : by_domain_) log.end_hurry();
  });
}

void PeriodLogs::leave_to_parent() {
  by_mount_.clear();
  by_domain_.clear();
}

void PeriodLogs::give_up(const std::string& why) noexcept {
  if (guard_) {
    guard_->give_up(why);
  } else {
    is_overfull_ = true;
  }
  discard();
}

// The logs may be what has filled the disk.
void PeriodLogs::discard() noexcept {
  for (auto& [name, log] : by_domain_) log.discard();
}

}  // namespace files

#include "process/files/outage_guard.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/log.hpp"
#include "process/files/children.hpp"
#include "process/files/undo_log.hpp"
#include "store/disk.hpp"
#include "store/layout.hpp"

namespace process::files {
namespace {

constexpr base::Seconds kShortestRetry{0.01};
constexpr base::Seconds kLongestRetry{0.5};

}  // namespace

OutageGuard::OutageGuard(const base::Settings& settings, std::uint64_t epoch, int rank, base::Seconds timeout)
    : settings_(settings),
      epoch_dir_(store::journal_dir(settings.dir, epoch)),
      rank_(rank),
      timeout_(timeout) {
  directory_.reset(base::ScopedFd(::open(epoch_dir_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)));
}

bool OutageGuard::is_deleted() const {
  if (status_of(epoch_dir_) || errno != ENOENT) return false;
  if (store::exists(store::job_file(settings_.dir, ""))) return true;
  const int held = directory_.get();
  const std::optional<Status> status = status_of(held);
  return held >= 0 && (status ? status->st_nlink == 0 : errno == ESTALE || errno == ENOENT);
}

void OutageGuard::wait(const std::string& why, int number, base::Patience& patience) {
  // No waiting cures these, and there is none once another process has given up.
  const bool is_final = number == EMFILE || number == EFBIG || store::exists(epoch_dir_ + "/incomplete");
  if (is_final || is_deleted() || patience.has_run_out()) {
    give_up(why);
    throw GaveUp();
  }
  if (!std::exchange(has_told_, true)) {
    base::warn(
        "rank {} holds its changes to files for up to {:g} s (CKPT_TIMEOUT), until it can record them: {}",
        rank_, timeout_.count(), why);
  }
  std::this_thread::sleep_for(std::clamp(patience.used() / 4, kShortestRetry, kLongestRetry));
}

void OutageGuard::give_up(const std::string& why) noexcept {
  if (std::exchange(has_given_up_, true) || is_deleted()) return;
  const int held = directory_.get();
  if (mark_incomplete(epoch_dir_) || (held >= 0 && mark_incomplete(proc_path(held)))) {
    base::warn(
        "rank {} no longer records its changes to files, so the job cannot be resumed until it has "
        "another checkpoint: {}",
        rank_, why);
    return;
  }
  base::error("rank {} ends here, so that the job can still be resumed: {}. Launch it again when {} works",
              rank_, why, settings_.dir);
  // A rank would go on after its child program has failed, so the child takes the rank along.
  ::syscall(SYS_kill, rank_process(), SIGKILL);
  ::syscall(SYS_kill, ::syscall(SYS_getpid), SIGKILL);
}

}  // namespace process::files

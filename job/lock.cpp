#include "job/lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/log.hpp"
#include "base/quiet_thread.hpp"
#include "job/place.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace job {
namespace {

using namespace std::chrono_literals;

constexpr base::Seconds kGrace = 3s;  // Open MPI's mpirun takes two seconds to kill its ranks
constexpr base::Seconds kNetworkLease = 20s;
constexpr int kBeatsPerLease = 5;
constexpr double kLargestClockSkew = 600;
constexpr auto kPollPeriod = 20ms;

// The first byte of the lock file keeps other jobs out. The second is taken once the dead job's contact and
// record are gone, and only that one shows an owner to those who look.
constexpr off_t kExclusionByte = 0;
constexpr off_t kPresenceByte = 1;

// A file apart from the lock's own, since closing any descriptor of that one drops the lock.
std::string owner_path(const std::string& dir) { return Place(dir).file("owner"); }

struct Owner {
  std::string token;
  std::string boot_id;
  std::string description = "a process that is just starting";
  timespec touched{};
};

// Opens the file anew each time, which makes NFS fetch its attributes.
Owner read_owner_once(const std::string& dir) {
  Owner owner;
  const base::ScopedFd file(::open(owner_path(dir).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  std::array<char, 512> buffer{};
  if (!file && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) return owner;
  if (!file || ::fstat(file.get(), &status) != 0 ||
      base::read_full(file.get(), buffer.data(), buffer.size() - 1) < 0)
    store::fail_to_read(owner_path(dir));
  std::string_view text = buffer.data();
  for (std::string* field : {&owner.token, &owner.boot_id, &owner.description}) {
    *field = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), field->size() + 1));
  }
  owner.touched = status.st_mtim;
  return owner;
}

Owner read_owner(const std::string& dir) {
  return store::through_outage([&] { return read_owner_once(dir); });
}

// For those that can neither wait nor throw, and do nothing when in doubt.
bool is_surely_owner(const std::string& dir, const std::string& token) {
  try {
    return read_owner_once(dir).token == token;
  } catch (const base::Error&) {
    return false;
  }
}

std::string own_record(const std::string& token) {
  return fmt::format("{}\n{}\nprocess {} on host {}\n", token, platform::boot_id(), ::getpid(),
                     base::host_name());
}

// No lease where only one kernel can reach the files: there its locks are the whole truth.
std::optional<base::Seconds> lease_for(const std::string& dir) {
  if (base::is_on_local_file_system(dir)) return {};
  return kNetworkLease;
}

double age_of(const Owner& owner) { return std::difftime(std::time(nullptr), owner.touched.tv_sec); }

// Whether the record may be that of a live job whose lock this kernel would not show.
bool may_hold_unseen(const Owner& owner, bool locks_work) {
  return !owner.token.empty() && (!locks_work || owner.boot_id != platform::boot_id());
}

[[noreturn]] void refuse(const std::string& dir) {
  base::fail(
      "{} is in use by a job that is still running ({}). Wait for it or end it, or set CKPT_DIR to another "
      "directory",
      dir, read_owner(dir).description);
}

const std::string& prepared(const std::string& dir) {
  try {
    store::make_private_dir(dir);
    if (::faccessat(AT_FDCWD, dir.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
      base::fail_errno("cannot write to {}", dir);
    }
    store::require_private(dir);
    store::make_private_dir(Place(dir).bookkeeping_dir());
    store::require_private(Place(dir).bookkeeping_dir());
  } catch (const base::Error& error) {
    base::fail("CKPT_DIR: {}", error.what());
  }
  return dir;
}

// Returns false if the file system has no locks.
bool take(int fd, const std::string& dir) {
  const base::Deadline deadline = base::deadline_in(kGrace);
  for (;;) {
    if (const store::Locking result = store::try_lock(fd, kExclusionByte); result != store::Locking::Busy)
      return result == store::Locking::Taken;
    if (base::Clock::now() > deadline) refuse(dir);
    std::this_thread::sleep_for(kPollPeriod);
  }
}

void outwait(const std::string& dir, const Owner& owner, base::Seconds lease) {
  if (age_of(owner) > kLargestClockSkew) return;
  base::info("waiting {:.0f} s to be sure that {} no longer uses {}", lease.count(), owner.description, dir);
  for (const base::Deadline deadline = base::deadline_in(lease); base::Clock::now() < deadline;) {
    std::this_thread::sleep_for(lease / (4 * kBeatsPerLease));
    const Owner now = read_owner(dir);
    if (now.token.empty()) return;
    if (now.touched.tv_sec != owner.touched.tv_sec || now.touched.tv_nsec != owner.touched.tv_nsec)
      refuse(dir);
  }
}

}  // namespace

struct Lock::State {
  std::string dir;
  std::string token = fmt::format("{:016x}", store::random_id());
  base::ScopedFd file;
  std::mutex mutex;
  std::condition_variable wake;
  bool released = false;
  std::thread heart;

  void beat_until_released(base::Seconds period) {
    std::unique_lock guard(mutex);
    while (!wake.wait_for(guard, period, [this] { return released; })) {
      if (is_surely_owner(dir, token)) ::utimensat(AT_FDCWD, owner_path(dir).c_str(), nullptr, 0);
    }
  }
};

Lock::Lock(const std::string& dir) : Lock(dir, lease_for(prepared(dir))) {}

Lock::Lock(const std::string& dir, std::optional<base::Seconds> lease) : state_(std::make_unique<State>()) {
  state_->dir = prepared(dir);
  const std::string path = Place(dir).file("lock");
  state_->file = store::open_lock_file(path);
  if (!state_->file) base::fail_errno("CKPT_DIR: cannot create {}", path);
  const bool locks_work = take(state_->file.get(), dir);
  if (!locks_work && !lease) lease = kNetworkLease;
  if (const Owner owner = read_owner(dir); lease && may_hold_unseen(owner, locks_work)) {
    outwait(dir, owner, *lease);
  }
  // What a killed checkpoint left may be what fills the disk.
  Place(dir).open_store()->abandon_all();
  Place(dir).remove_contact();
  store::replace_file(owner_path(dir), own_record(state_->token));
  store::try_lock(state_->file.get(), kPresenceByte);
  if (!lease) return;
  state_->heart = base::quiet_thread(
      [state = state_.get(), period = *lease / kBeatsPerLease] { state->beat_until_released(period); });
}

Lock::~Lock() {
  if (!state_) return;
  if (state_->heart.joinable()) {
    {
      const std::lock_guard guard(state_->mutex);
      state_->released = true;
    }
    state_->wake.notify_one();
    state_->heart.join();
  }
  if (is_surely_owner(state_->dir, state_->token)) ::unlink(owner_path(state_->dir).c_str());
}

// The state is leaked, once in a job's life: its thread and condition variable cannot be destroyed.
void Lock::forget_after_restart() { [[maybe_unused]] const State* leaked = state_.release(); }

std::optional<std::string> live_owner(const std::string& dir) {
  const base::ScopedFd file(::open(Place(dir).file("lock").c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = kPresenceByte;
  const bool locks_work = ::fcntl(file.get(), F_GETLK, &range) == 0;
  const Owner owner = read_owner(dir);
  if (locks_work && range.l_type != F_UNLCK) return owner.description;
  const std::optional<base::Seconds> lease = lease_for(dir);
  if (lease && may_hold_unseen(owner, locks_work) && age_of(owner) < lease->count()) return owner.description;
  return std::nullopt;
}

std::string lock_token(const std::string& dir) { return read_owner(dir).token; }

}  // namespace job

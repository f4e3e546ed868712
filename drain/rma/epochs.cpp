#include "drain/rma/epochs.hpp"

#include "drain/collectives/blocking.hpp"
#include "drain/messages/point_to_point.hpp"
#include "drain/messages/probe.hpp"

namespace drain {
namespace {

using LockState = Win::Lock::State;

constexpr int kPostedTag = 1;
constexpr int kCompletedTag = 2;

// A lock word is the sum of its holders' weights, and for a moment of those who try in vain.
constexpr std::int64_t kSharedWeight = 1;
constexpr std::int64_t kExclusiveWeight = std::int64_t{1} << 32;

std::int64_t weight_of(const Win::Lock& lock) { return lock.exclusive ? kExclusiveWeight : kSharedWeight; }

// Returns the value before.
std::int64_t add_to_lock_word(const Win& win, int rank, std::int64_t amount) {
  std::int64_t before = 0;
  const Data result{&before, 1, MPI_INT64_T};
  accumulate(*win.lock_words, {&amount, 1, MPI_INT64_T}, &result, {rank, 0, 1, MPI_INT64_T}, MPI_SUM,
             nullptr);
  flush(*win.lock_words, rank, Completion::AtTarget);
  return before;
}

void take(const Win& win, int rank, const Win::Lock& lock) {
  const std::int64_t obstacle = lock.exclusive ? kSharedWeight : kExclusiveWeight;
  while (add_to_lock_word(win, rank, weight_of(lock)) >= obstacle) {
    add_to_lock_word(win, rank, -weight_of(lock));
    do {
      idle_politely();
    } while (add_to_lock_word(win, rank, 0) >= obstacle);
  }
  synchronize(*win.data);
}

Data signal() { return {nullptr, 0, MPI_BYTE}; }

void signal_all(Win& win, const std::vector<int>& ranks, int tag) {
  for (const int rank : ranks) detach(start_send(signal(), {rank, tag}, *win.comm));
}

void refuse_if_checked(bool is_wrong) {
  if (backend::Home::kChecksEpochs && is_wrong) fail(MPI_ERR_RMA_SYNC);
}

bool is_accessing(const Win& win) { return win.lock_for_all || !win.locks.empty() || win.access_group; }

}  // namespace

void require_access_epoch(const Win& win) { refuse_if_checked(!win.fenced && !is_accessing(win)); }

void require_no_epoch(const Win& win) { refuse_if_checked(is_accessing(win) || win.exposure_group); }

void fence(Win& win, bool is_last) {
  win.fenced = !is_last;
  flush(*win.data, kAllTargets, Completion::AtTarget);
  synchronize(*win.data);
  enter_collective(*win.comm);
  check(barrier(*win.comm));
  synchronize(*win.data);
}

void lock(Win& win, int rank, bool exclusive, bool unchecked) {
  const Win::Lock wanted{exclusive, unchecked ? LockState::Unchecked : LockState::Wanted};
  if (win.lock_for_all || (rank == kAllTargets ? !win.locks.empty() : win.locks.contains(rank))) {
    fail(MPI_ERR_RMA_SYNC);
  }
  refuse_if_checked(win.access_group.has_value());
  win.fenced = false;
  if (rank == kAllTargets) {
    win.lock_for_all = wanted;
  } else {
    win.locks[rank] = wanted;
  }
  // Loads and stores make no call that could take the lock later.
  const bool reaches_all = win.data->direct();
  if (rank != kAllTargets) {
    if (reaches_all || rank == win.comm->rank) acquire(win, rank);
  } else if (!reaches_all) {
    acquire(win, win.comm->rank);
  } else {
    for (int target = 0; target < win.comm->size; ++target) acquire(win, target);
  }
}

void acquire(Win& win, int rank) {
  const auto found =
      win.lock_for_all ? win.locks.try_emplace(rank, *win.lock_for_all).first : win.locks.find(rank);
  if (found == win.locks.end()) return;
  Win::Lock& lock = found->second;
  while (lock.state == LockState::Acquiring) idle_politely();
  if (lock.state != LockState::Wanted) return;
  lock.state = LockState::Acquiring;
  take(win, rank, lock);
  lock.state = LockState::Held;
}

void unlock(Win& win, int rank) {
  const bool all = rank == kAllTargets;
  if (all != win.lock_for_all.has_value() || (!all && !win.locks.contains(rank))) fail(MPI_ERR_RMA_SYNC);
  flush(*win.data, rank, Completion::AtTarget);
  synchronize(*win.data);
  std::map<int, Win::Lock> released;
  if (all) {
    released.swap(win.locks);
    win.lock_for_all.reset();
  } else {
    released.insert(win.locks.extract(rank));
  }
  for (const auto& [target, lock] : released) {
    if (lock.state == LockState::Held) add_to_lock_word(win, target, -weight_of(lock));
  }
}

void post(Win& win, std::vector<int> origins, bool unchecked) {
  if (win.exposure_group) fail(MPI_ERR_RMA_SYNC);
  synchronize(*win.data);
  if (!unchecked) signal_all(win, origins, kPostedTag);
  win.exposure_group = std::move(origins);
}

void start_access(Win& win, std::vector<int> targets, bool unchecked) {
  if (win.access_group) fail(MPI_ERR_RMA_SYNC);
  if (!unchecked) {
    for (const int target : targets) receive(signal(), {target, kPostedTag}, *win.comm, MPI_STATUS_IGNORE);
  }
  win.fenced = false;
  win.access_group = std::move(targets);
}

void complete_access(Win& win) {
  if (!win.access_group) fail(MPI_ERR_RMA_SYNC);
  const std::vector<int> targets = *std::exchange(win.access_group, std::nullopt);
  for (const int target : targets) flush(*win.data, target, Completion::AtTarget);
  signal_all(win, targets, kCompletedTag);
}

bool try_end_exposure(Win& win) {
  if (!win.exposure_group) fail(MPI_ERR_RMA_SYNC);
  for (std::vector<int>& origins = *win.exposure_group; !origins.empty(); origins.pop_back()) {
    const Peer origin{origins.back(), kCompletedTag};
    if (!probe(origin, *win.comm, MPI_STATUS_IGNORE)) return false;
    receive(signal(), origin, *win.comm, MPI_STATUS_IGNORE);
  }
  win.exposure_group.reset();
  synchronize(*win.data);
  return true;
}

}  // namespace drain

// One rank's part in a checkpoint, from the cut until the application runs on. Read it from the bottom.
#include "runtime/checkpoint.hpp"

#include <algorithm>
#include <thread>

#include "base/hold_point.hpp"
#include "base/scope_exit.hpp"
#include "files/files.hpp"
#include "files/usage.hpp"
#include "pmpi/layer.hpp"
#include "process/process.hpp"
#include "runtime/boundary.hpp"
#include "runtime/hooks.hpp"
#include "runtime/rank.hpp"
#include "runtime/restart.hpp"

namespace runtime {
namespace {

using control::Step;
using Kind = control::Verdict::Kind;

// Peers stay frozen while a rank tries to park its threads, and one of those may be waiting for a peer.
constexpr base::Seconds kLongestParking{0.25};
constexpr base::Seconds kChildPatience{2};
constexpr base::Seconds kChildPatienceOfStop{10};
constexpr base::Seconds kLookForChildrenEvery{0.005};

control::Plane& plane() { return *this_rank().plane; }

// The job does not run on while this one is written.
bool is_last(const control::Attempt& attempt) { return attempt.stop || attempt.ending; }

// A child of system() or popen() soon ends, if the application runs on to wait for it.
bool should_wait_for_children(const control::Attempt& attempt) {
  static constinit std::pair<control::CheckpointId, base::Deadline> patience{};
  if (!files::has_child_processes()) return false;
  if (patience.first != attempt.id) {
    const base::Seconds left = attempt.deadline - base::Clock::now();
    patience = {attempt.id,
                base::deadline_in(std::min(attempt.stop ? kChildPatienceOfStop : kChildPatience, left / 2))};
  }
  if (base::Clock::now() >= patience.second) return false;
  std::this_thread::sleep_for(kLookForChildrenEvery);
  return true;
}

// True if every rank has parked its threads, is still at the cut, and can be saved.
bool freeze(const control::Attempt& attempt) {
  const base::Deadline deadline = std::min(attempt.deadline, base::deadline_in(kLongestParking));
  control::Tally tally;
  if (!process::park_application_threads(deadline)) {
    tally.again = true;
    if (base::deadline_in(kLongestParking) >= attempt.deadline) tally.failure = process::why_not_parked();
    plane().agree(attempt, Step::Frozen, tally);
    return false;
  }
  tally.failure = Host::refusal();
  tally.again = should_wait_for_children(attempt);
  base::hold_point("checkpoint.parked");
  const Kind verdict = plane().agree(attempt, Step::Frozen, tally, pmpi::make_progress).kind;
  // A peer may have been told to go before this rank lost its link.
  if (verdict == Kind::GivenUp) pmpi::abandon_drain();
  return verdict == Kind::Go;
}

// True once no message is in flight anywhere.
bool drain(const control::Attempt& attempt) {
  base::hold_point("checkpoint.frozen");
  pmpi::begin_drain();
  base::ScopeExit abandon(pmpi::abandon_drain);
  base::hold_point("checkpoint.draining");
  for (bool drained = false; !drained;) {
    control::Tally tally;
    tally.sums = pmpi::drain_step();
    base::hold_point("checkpoint.drain_step");
    const control::Verdict verdict = plane().agree(attempt, Step::Drain, tally, pmpi::drain_step);
    if (verdict.kind != Kind::Go) return false;
    drained = pmpi::drained(verdict.sums);
  }
  pmpi::finish_drain();
  abandon.dismiss();
  base::hold_point("checkpoint.drained");
  return true;
}

process::Snapshot fork_snapshot(const files::Capture& files) {
  process::Plan plan{.reserved = pmpi::shared_ranges()};
  plan.reserved.insert(plan.reserved.end(), files.reserved.begin(), files.reserved.end());
  const control::Plane::Quiet quiet = plane().quiet();
  const process::Snapshot snapshot = process::fork_snapshot(plan);
  if (snapshot.restored) plane().forget_after_restart();
  return snapshot;
}

// No rank runs on before all have forked: its next message or write would leak into a peer's image.
void write_in_background(const Cut& cut, pid_t snapshot, files::Capture& files) {
  Rank& rank = this_rank();
  auto dump = std::make_unique<Dump>(snapshot);
  base::hold_point("checkpoint.forked");
  control::Tally tally;
  tally.sums[0] = cut.copy_on_write_fits ? 0 : 1;
  const control::Verdict verdict = plane().agree(cut.attempt, Step::Forked, tally);
  if (verdict.kind != Kind::Go) return;
  files::begin_period(files);

  const bool short_of_memory = verdict.sums[0] > 0;
  const bool job_runs_on = !is_last(cut.attempt) && !short_of_memory;
  if (short_of_memory && !is_last(cut.attempt) && rank.is_root()) {
    base::info(
        "there is too little room for a second copy of the job's memory or temporary files, so it waits "
        "while checkpoint {} is written",
        cut.attempt.id);
  }
  dump->start(cut, std::move(files.files_to_sync), std::move(files.records), job_runs_on);
  files = {};
  rank.host->follow(cut.attempt, std::move(dump));
  base::hold_point("checkpoint.writing");
  if (!job_runs_on) rank.host->wait_for_end(cut.attempt);
}

// Returns true in a restored process.
bool save(Cut cut) {
  base::ScopeExit resume(pmpi::resume);
  if (!drain(cut.attempt)) return false;
  files::Capture files = files::capture(cut.attempt.id, this_rank().number);
  std::ranges::move(save_boundary(cut.attempt.id, files.records), std::back_inserter(files.files_to_sync));
  // A job that stops leaves its files alone, so the writer can read them where they are.
  if (!is_last(cut.attempt) && !files::copy_carried_files(files)) cut.copy_on_write_fits = false;
  base::hold_point("checkpoint.captured");
  const process::Snapshot snapshot = fork_snapshot(files);
  if (snapshot.restored) {
    resume.dismiss();
    restart(files);
    return true;
  }
  write_in_background(cut, snapshot.pid, files);
  return false;
}

// Whatever goes wrong gives the checkpoint up on all ranks, and the job runs on.
template <class Work>
bool or_give_up(const Cut& cut, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    plane().give_up(cut.attempt, error.what());
    return false;
  }
}

}  // namespace

void take_checkpoint() {
  const std::optional<Cut> cut = this_rank().host->take_cut();
  if (!cut) return;
  base::hold_point("checkpoint.cut");
  if (or_give_up(*cut, [&] { return freeze(cut->attempt); })) {
    base::hold_point("checkpoint.frozen");
    run_hooks(CKPT_BEFORE_CHECKPOINT);
    if (or_give_up(*cut, [&] { return save(*cut); })) return;
    run_hooks(CKPT_AFTER_CONTINUE);
  }
  process::release_application_threads();
}

}  // namespace runtime

// What the kernel keeps for a process, and a fork does not copy.
#include "base/hold_point.hpp"
#include "process/continuity/environment.hpp"
#include "process/continuity/timers.hpp"
#include "process/continuity/variables.hpp"
#include "runtime/boundary.hpp"
#include "runtime/participant.hpp"

namespace runtime {
namespace {

// A parked thread has saved itself, on its own stack.
class Threads final : public Participant {
 public:
  using Participant::Participant;

  void restore() override { checkpoint.new_thread_ids = process::revive_threads(checkpoint.snapshot); }
};

class Timers final : public Participant {
 public:
  using Participant::Participant;

  // A running thread of MPI's could take a pending signal.
  void before_fork() override { saved_ = process::save_timers(); }

  void go_on() override {
    if (checkpoint.is_restored()) process::restore_timers(saved_, checkpoint.new_thread_ids);
  }

 private:
  process::SavedTimers saved_;
};

class Environment final : public Participant {
 public:
  using Participant::Participant;

  void save() override { checkpoint.records.merge(identity_records()); }

  void restore() override {
    const Rank& rank = checkpoint.rank;
    process::adopt_environment(
        process::note_new_launch(checkpoint.handover.environment, rank.settings.accept.environment));
    base::configure_hold_points(rank.number);
    base::hold_point("restart.reopened");
  }
};

}  // namespace

std::unique_ptr<Participant> threads(Checkpoint& checkpoint) { return std::make_unique<Threads>(checkpoint); }

std::unique_ptr<Participant> timers(Checkpoint& checkpoint) { return std::make_unique<Timers>(checkpoint); }

std::unique_ptr<Participant> environment(Checkpoint& checkpoint) {
  return std::make_unique<Environment>(checkpoint);
}

}  // namespace runtime

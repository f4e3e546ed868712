// MPI is not saved. It is emptied of messages, the layer describes its objects, and a restart starts a new
// one.
#include "backend/mpi.hpp"

#include <unistd.h>

#include "backend/translation/guest.hpp"
#include "base/hold_point.hpp"
#include "base/scope_exit.hpp"
#include "pmpi/layer.hpp"
#include "process/mpi_half/guest.hpp"
#include "process/mpi_half/reset.hpp"
#include "runtime/participant.hpp"
#include "runtime/start_up.hpp"

namespace runtime {
namespace {

// Returns once no message is in flight anywhere.
void drain_messages(control::Plane& plane, const control::Attempt& attempt) {
  pmpi::begin_drain();
  base::ScopeExit abandon(pmpi::abandon_drain);
  base::hold_point("checkpoint.draining");
  for (bool drained = false; !drained;) {
    control::Tally tally;
    tally.sums = pmpi::drain_step();
    base::hold_point("checkpoint.drain_step");
    const control::Verdict verdict = plane.agree(attempt, control::Step::Drain, tally, pmpi::drain_step);
    if (verdict.kind != control::Verdict::Kind::Go) throw GivenUp();
    pmpi::drain_step_agreed();
    drained = pmpi::is_drained(verdict.sums);
  }
  pmpi::finish_drain();
  abandon.dismiss();
  base::hold_point("checkpoint.drained");
}

// It lies in the installation whose command restarts the job.
std::string guest_library(const Rank& rank) {
  const std::string prefix = rank.tool.substr(0, rank.tool.rfind("/bin/"));
  std::string path = prefix + "/lib/libckptpmpi-guest.so";
  if (::access(path.c_str(), R_OK) != 0) {
    base::fail("a job built for {} needs {} to run under {}. Install the whole of ckptpmpi's build for {}",
               backend::Home::kFacts.name, path, rank.mpi, rank.mpi);
  }
  return path;
}

// Leaves the MPI of the new launch as it would be before main.
void replace_mpi(const Rank& rank) {
  const bool at_home = rank.mpi == backend::Home::kFacts.name;
  if (!at_home) translation::prepare_to_leave_home();
  pmpi::forget_mpi();
  process::reset_mpi_half();
  if (at_home) {
    process::dismiss_guest();
    translation::use_home();
  } else {
    translation::use_guest(process::open_guest(guest_library(rank).c_str()));
  }
}

void start_new_mpi(const Rank& rank) {
  int provided = 0;
  if (start_real_mpi(process::MpiStartUp::AfterRestart, nullptr, nullptr, rank.thread_level, &provided) !=
      MPI_SUCCESS) {
    base::fail("MPI could not be started again");
  }
  if (provided < rank.thread_level)
    base::fail("this MPI does not provide the thread level that the job uses");
  int number = 0;
  int ranks = 0;
  backend::mpi.Comm_rank(MPI_COMM_WORLD, &number);
  backend::mpi.Comm_size(MPI_COMM_WORLD, &ranks);
  if (number != rank.number || ranks != rank.ranks) {
    base::fail(
        "the job has {} ranks, but MPI takes this process for rank {} of {}. Launch as many ranks, with the "
        "launcher of {} ({}). To resume under the other MPI, install "
        "ckptpmpi-{}, the build for it, and launch that build's 'ckptpmpi restart'",
        rank.ranks, number, ranks, rank.mpi, family::srun_advice(),
        rank.mpi == backend::Home::kFacts.name ? backend::Home::Guest::kFacts.name
                                               : backend::Home::kFacts.name);
  }
}

class MpiLayer final : public Participant {
 public:
  using Participant::Participant;

  std::string refuse() const override { return pmpi::refusal(); }

  void save() override {
    drain_messages(*checkpoint.rank.plane, checkpoint.cut.attempt);
    for (const base::Range& range : pmpi::shared_ranges()) checkpoint.plan.reserved.push_back(range);
  }

  void restore() override {
    replace_mpi(checkpoint.rank);
    base::hold_point("restart.reset");
    start_new_mpi(checkpoint.rank);
    base::hold_point("restart.mpi_started");
    pmpi::gate().reopen_after_restart();
    pmpi::rebuild(checkpoint.rank.settings.path_map);
    base::hold_point("restart.rebuilt");
  }

  void go_on() override {
    if (!checkpoint.is_restored()) pmpi::resume();
  }
};

}  // namespace

std::unique_ptr<Participant> mpi_layer(Checkpoint& checkpoint) {
  return std::make_unique<MpiLayer>(checkpoint);
}

}  // namespace runtime

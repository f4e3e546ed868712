// One rank's part in a restart, from the moment CRIU has restored it until the application runs on.
#include "runtime/restart.hpp"

#include <unistd.h>

#include <vector>

#include "backend/mpi.hpp"
#include "backend/translation/guest.hpp"
#include "base/hold_point.hpp"
#include "criu_bridge/handover.hpp"
#include "files/children.hpp"
#include "files/standard_streams.hpp"
#include "pmpi/layer.hpp"
#include "process/continuity/identity.hpp"
#include "process/continuity/variables.hpp"
#include "process/mpi_half/guest.hpp"
#include "runtime/exit.hpp"
#include "runtime/hooks.hpp"
#include "runtime/join.hpp"
#include "runtime/rank.hpp"
#include "runtime/start_up.hpp"

namespace runtime {
namespace {

// These hold numbers of descriptors that no longer exist, so they go before any is opened again.
void forget_old_launch(Rank& rank) {
  rank.plane.reset();
  rank.host.reset();
  if (rank.job) rank.job->forget_after_restart();
  rank.job.reset();
}

void adopt_launch(Rank& rank, const criu_bridge::Handover& handover) {
  std::vector<const char*> environment;
  environment.reserve(handover.environment.size() + 1);
  for (const std::string& variable : handover.environment) environment.push_back(variable.c_str());
  environment.push_back(nullptr);
  // Relative paths start from where the job was launched, which the path map may move.
  rank.identity = store::map_identity(rank.identity, handover.path_map);
  rank.settings = base::read_settings(environment.data(), rank.identity.working_dir);
  rank.settings.path_map = handover.path_map;
  rank.settings.dir = handover.dir;
  rank.tool = handover.tool;
  rank.mpi = handover.mpi;
  rank.launched = base::deadline_in(base::Seconds(-handover.seconds_since_launch));
  rank.pid = process::kernel_pid();
  apply_settings();
}

// It lies in the installation whose command restarts the job.
std::string guest_library(const Rank& rank) {
  const std::string prefix = rank.tool.substr(0, rank.tool.rfind("/bin/"));
  std::string path = prefix + "/lib/libckptpmpi-guest.so";
  if (::access(path.c_str(), R_OK) != 0) {
    base::fail("a job built for {} needs {} to run under {}. Install the whole of ckptpmpi's build for {}",
               CKPT_MPI_FAMILY, path, rank.mpi, rank.mpi);
  }
  return path;
}

// Leaves the MPI of the new launch as it would be before main.
void replace_mpi(const Rank& rank) {
  const bool at_home = rank.mpi == CKPT_MPI_FAMILY;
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
  if (start_real_mpi(nullptr, nullptr, rank.thread_level, &provided) != MPI_SUCCESS) {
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
        "launcher of {} (srun needs --mpi=pmi2 for MPICH and --mpi=pmix for Open MPI). To resume under the "
        "other "
        "MPI, install ckptpmpi-{}, the build for it, and launch that build's 'ckptpmpi restart'",
        rank.ranks, number, ranks, rank.mpi, rank.mpi == "mpich" ? "openmpi" : "mpich");
  }
}

void come_back(Rank& rank, const files::Capture& files) {
  forget_old_launch(rank);
  criu_bridge::Handover handover = criu_bridge::receive_handover();
  adopt_launch(rank, handover);
  files::reopen(files, rank.settings, handover.descriptors, handover.environment);
  files::reopen_streams();
  files::use_installation(rank.tool);
  process::adopt_environment(
      process::note_new_launch(handover.environment, rank.settings.accept.environment));
  base::configure_hold_points(rank.number);
  base::hold_point("restart.reopened");

  replace_mpi(rank);
  base::hold_point("restart.reset");
  start_new_mpi(rank);
  base::hold_point("restart.mpi_started");
  pmpi::gate().reopen_after_restart();
  pmpi::rebuild(rank.settings.path_map);
  base::hold_point("restart.rebuilt");

  rejoin_job();
  files::end_restart();
  ++rank.restarts;
  run_hooks(CKPT_AFTER_RESTART);
  base::hold_point("restart.joined");
  process::revive_threads();
}

}  // namespace

void restart(const files::Capture& files) noexcept {
  Rank& rank = this_rank();
  try {
    come_back(rank, files);
  } catch (const std::exception& error) {
    abort_job(
        fmt::format("rank {} cannot resume: {}. The checkpoint is untouched", rank.number, error.what()));
  }
}

}  // namespace runtime

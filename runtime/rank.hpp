// What the runtime knows about this process.
//
// But for what guards itself, it is written at start-up, in MPI_Init, in MPI_Finalize and in a restart, when
// no other thread looks, and only read in between.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/settings.hpp"
#include "control/plane.hpp"
#include "control/tree.hpp"
#include "job/job.hpp"
#include "runtime/hooks.hpp"
#include "runtime/host.hpp"
#include "runtime/memory_watch.hpp"
#include "runtime/own_checkpoints.hpp"
#include "script/steps.hpp"

namespace runtime {

struct Rank {
  // From the launch.
  base::Settings settings;
  store::JobIdentity identity;
  std::string tool;     // the ckptpmpi command
  std::string mpi;      // the family that the job runs under
  std::string own_mpi;  // the file of the MPI that the program loaded
  std::string refusal;  // why MPI_Init will stop the job
  script::Beginning beginning = script::Beginning::NewStep;
  base::Clock::time_point launched;
  bool records_success = false;  // see watch_for_success()

  // From MPI.
  int number = 0;
  int ranks = 1;
  int ranks_on_host = 1;
  int thread_level = 0;  // as provided to the application
  pid_t pid = 0;         // the kernel's; tells the rank from children that it forks
  bool finalized = false;

  // From the application, at any time.
  Hooks hooks;
  OwnCheckpoints own_checkpoints;

  // While the job can be checkpointed.
  std::optional<job::Job> job;  // at the root
  std::uint64_t launch = 0;
  MemoryWatch memory_watch;
  std::unique_ptr<Host> host;
  std::unique_ptr<control::Plane> plane;
  std::atomic<std::uint64_t> restarts = 0;

  bool is_root() const { return number == control::kRoot; }
  bool checkpointing() const { return !settings.dir.empty(); }
};

// Global, since MPI's entry points and signal handlers have no argument that leads to it. Never destroyed.
inline Rank& this_rank() {
  static auto* const rank = new Rank;
  return *rank;
}

}  // namespace runtime

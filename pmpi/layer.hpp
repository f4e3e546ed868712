// The MPI layer as a whole, as runtime/ sees it: how MPI_Init and MPI_Finalize reach the runtime, and the
// steps of a checkpoint and of a restart that need MPI.
//
// Unless it says otherwise, everything here is called with `where` InsideMpi and throws base::Error.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "process/process.hpp"
#include "seqnum/gate.hpp"

namespace pmpi {

class Runtime {
 public:
  // Starts the real MPI, through backend::mpi. Returns its error code.
  virtual int start_mpi(int* argc, char*** argv, int required, int* provided) = 0;
  // Asked once MPI runs. False if this process will never be checkpointed.
  virtual bool checkpointing() = 0;
  // The last step of MPI_Init: the layer is ready, and the rest of this header may be used.
  virtual void begin() = 0;
  // Polled from MPI_Finalize, with safe points in between.
  virtual bool ready_to_finalize() = 0;
  // Ends the real MPI. Returns its error code.
  virtual int stop_mpi() = 0;

 protected:
  ~Runtime() = default;
};

// Defined by runtime/. Its methods do not throw.
Runtime& runtime();

seqnum::Gate& gate();
// A real duplicate of the world for the runtime's own collectives. Errors are returned. It changes at a
// restart.
MPI_Comm private_world();
int ranks_on_host();
// Makes every blocking collective wait for its peers at a safe point first. The same on all ranks.
void use_two_phase(bool on);

// From an application thread, with `where` Application: polls `done`, with `where` InsideMpi, keeping MPI
// progressing and offering safe points. So `done` may next be called in a restored process. Returns false at
// once if MPI is not running or a frame of MPI is below the caller.
bool wait_until(const std::function<bool()>& done);

// From an application thread that is about to end the process without its exit handlers.
void before_exit(int status);

// ---- A checkpoint, from the lead thread while the application's threads are parked ----

// Why this rank cannot be saved now, naming the MPI function; empty if it can. Ask before agree(Frozen).
std::string refusal();
// Keeps MPI progressing while the rank waits for the others to freeze.
void make_progress();

// After Frozen was agreed: begin_drain(); then drain_step() and an agreement on its sums until drained(sums)
// (drain_step() is also the thing to do while waiting for one); then finish_drain(). If the checkpoint is
// given up before finish_drain(), call abandon_drain().
using DrainSums = std::array<std::uint64_t, 4>;
void begin_drain();
DrainSums drain_step();
bool drained(const DrainSums& job_wide);
// Also describes every live object, and flushes windows and files.
void finish_drain();
void abandon_drain() noexcept;
// The layer saves these shared mappings itself, and needs their addresses kept free.
std::vector<base::Range> shared_ranges();

// In the live rank, after any attempt that got as far as begin_drain(), just before its threads run on.
void resume() noexcept;

// ---- A restart ----

// In the restored process, before reset_mpi_half(): drops every real handle without calling MPI.
void forget_mpi() noexcept;
// After the new PMPI_Init_thread, on all ranks, with the gate reopened: rebuilds objects and posts requests
// again. private_world() is valid afterwards.
void rebuild(const std::vector<base::PathMapping>& path_map);

}  // namespace pmpi

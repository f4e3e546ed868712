// The MPI layer as a whole, as runtime/ sees it: the steps of a checkpoint and of a restart that need MPI.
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
#include "pmpi/entry/runtime.hpp"
#include "process/process.hpp"
#include "seqnum/gate.hpp"

namespace pmpi {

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

// After Frozen was agreed: begin_drain(); then drain_step() and an agreement on its sums until
// is_drained(sums) (drain_step() is also the thing to do while waiting for one); then finish_drain(). If the
// checkpoint is given up before finish_drain(), call abandon_drain().
using DrainSums = std::array<std::uint64_t, 4>;
void begin_drain();
DrainSums drain_step();
// Call after each agreement: it shows that every rank has begun, so drain_step() may now take messages.
void drain_step_agreed();
inline bool is_drained(const DrainSums& job_wide) { return job_wide == DrainSums{}; }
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

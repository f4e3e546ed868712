// The synchronisation of windows, built from flushes, counted collectives, messages and one lock word on each
// rank. Every wait here has safe points, so a frozen lock holder strands nobody, and an open epoch needs
// nothing done for it at a cut or a restart.
#pragma once

#include <vector>

#include "drain/rma/remote_memory.hpp"
#include "handles/win.hpp"

namespace drain {

using handles::Win;

// These fail only if this build's MPI checks epochs. Where it does not, wrong programs rely on that.
void require_access_epoch(const Win& win);
void require_no_epoch(const Win& win);

void fence(Win& win, bool is_last);

// A lock on another host's memory is taken at the first access, as MPI allows. `rank` may be kAllTargets.
void lock(Win& win, int rank, bool exclusive, bool unchecked);
void unlock(Win& win, int rank);
// Before each operation on `rank`. Has safe points.
void acquire(Win& win, int rank);

// Groups are given as ranks of the window.
void post(Win& win, std::vector<int> origins, bool unchecked);
void start_access(Win& win, std::vector<int> targets, bool unchecked);
void complete_access(Win& win);
// One poll. True ends the exposure epoch.
bool try_end_exposure(Win& win);

}  // namespace drain

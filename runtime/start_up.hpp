// The steps of a first start that a restart takes again.
#pragma once

#include "criu_bridge/handover.hpp"
#include "process/process.hpp"
#include "runtime/rank.hpp"

namespace runtime {

// Puts the log level and the signals of this_rank().settings into force.
void apply_settings();

// In a restored process: the first before anything opens a descriptor.
void forget_old_launch(Rank& rank);
void adopt_new_launch(Rank& rank, const criu_bridge::Handover& handover);

// In the library's constructor: runs this process's command line from its beginning.
[[noreturn]] void start_again();

// PMPI_Init_thread, with all that it creates noted as MPI's.
int start_real_mpi(process::MpiStartUp::Occasion occasion, int* argc, char*** argv, int required,
                   int* provided);

}  // namespace runtime

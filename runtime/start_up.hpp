// The steps of a first start that a restart takes again.
#pragma once

#include "process/process.hpp"

namespace runtime {

// Puts the log level and the signals of this_rank().settings into force.
void apply_settings();

// PMPI_Init_thread, with all that it creates noted as MPI's.
int start_real_mpi(process::MpiStartUp::Occasion occasion, int* argc, char*** argv, int required,
                   int* provided);

}  // namespace runtime

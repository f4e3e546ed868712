// What `ckptpmpi run` knows of Slurm.
#pragma once

#include <string>

namespace cli {

// How many tasks the allocation has; 0 outside one.
int tasks_from_slurm();

bool was_requeued();

// As scontrol must be told it; empty outside a job.
std::string slurm_job_name();

// Whether a batch script waits for this process, and would run its next line.
bool is_below_batch_script();

}  // namespace cli

// What `ckptpmpi run` knows of Slurm.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cli {

// "4(x2),3" is 4, 4 and 3.
std::vector<int> counts_by_node(std::string_view list);

// How many tasks the allocation has; 0 outside one.
int tasks_from_slurm();

bool was_requeued();

// As scontrol must be told it; empty outside a job.
std::string slurm_job_name();

// Whether a batch script waits for this process, and would run its next line.
bool is_below_batch_script();

}  // namespace cli

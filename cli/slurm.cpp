#include "cli/slurm.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/launcher.hpp"
#include "base/values.hpp"
#include "platform/processes.hpp"
#include "store/manifest.hpp"

namespace cli {
namespace {

int leading_number(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

std::vector<int> counts_by_node(std::string_view list) {
  std::vector<int> counts;
  for (const std::string_view item : base::split_list(list, ",")) {
    const std::size_t times = item.find('x');
    const int nodes = times == std::string_view::npos ? 1 : leading_number(item.substr(times + 1));
    const int room = store::kMostRanks - static_cast<int>(counts.size());
    counts.insert(counts.end(), std::clamp(nodes, 0, room), leading_number(item));
  }
  return counts;
}

// SLURM_NTASKS keeps its first value when a job is requeued at another size. This list does not.
int tasks_from_slurm() {
  std::int64_t tasks = 0;
  for (const int count : counts_by_node(base::variable("SLURM_TASKS_PER_NODE")))
    tasks = std::min<std::int64_t>(tasks + count, store::kMostRanks);
  return tasks > 0 ? static_cast<int>(tasks) : leading_number(base::variable("SLURM_NTASKS"));
}

bool was_requeued() { return leading_number(base::variable("SLURM_RESTART_COUNT")) > 0; }

// One task of an array has the array's own id, which would stand for all of them.
std::string slurm_job_name() {
  const std::string_view job = base::variable("SLURM_JOB_ID");
  const std::string_view array = base::variable("SLURM_ARRAY_JOB_ID");
  const std::string_view task = base::variable("SLURM_ARRAY_TASK_ID");
  return job.empty() || array.empty() || task.empty() ? std::string(job) : fmt::format("{}_{}", array, task);
}

bool is_below_batch_script() {
  for (pid_t pid = platform::parent_process(::getppid()); pid > 0; pid = platform::parent_process(pid)) {
    if (platform::program_name(pid) == "slurmstepd") return true;
  }
  return false;
}

}  // namespace cli

#include "runtime/head/reads.hpp"

#include "base/log.hpp"
#include "files/files.hpp"
#include "job/steps.hpp"
#include "platform/processes.hpp"
#include "process/continuity/identity.hpp"
#include "process/continuity/variables.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace runtime {
namespace {

std::string reads_file(const std::string& dir, bool has_led) {
  return job::step_dir(dir, job::newest_step(dir)) + (has_led ? "/read-by-leader" : "/read-by-program");
}

}  // namespace

void leave_reads_to_head(const Rank& rank) noexcept {
  if (!rank.is_below_head() || !rank.is_root() || !files::is_followed() || !process::is_own_process()) return;
  const process::ScopedWhere ours(process::Where::InsideMpi);
  const bool has_led = rank.pid == process::kernel_pid();
  if (!has_led && platform::parent_process(process::kernel_pid()) != files::kinship().root) return;
  try {
    const std::string text = process::variables_used_by_member();
    store::write_through_outage([&] { store::replace_file(reads_file(rank.settings.dir, has_led), text); });
  } catch (const std::exception& error) {
    base::warn("a later change to this step's variables may go unnoticed: {}", error.what());
  }
}

void add_reads_of_members(const std::string& dir, base::Records& records) {
  std::string variables;
  for (const bool has_led : {true, false})
    variables += store::read_whole(reads_file(dir, has_led), SIZE_MAX).value_or("");
  records["variables"] = process::with_members_variables(records["variables"], variables);
}

}  // namespace runtime

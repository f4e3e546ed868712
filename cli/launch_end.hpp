// What has become of the job in one launch of `run`. It goes by what is on the disk and what Slurm says,
// since a launcher does not always pass the ranks' status on.
#pragma once

#include <optional>
#include <string>

#include "cli/allocation_change.hpp"
#include "cli/survey.hpp"

namespace cli {

struct LaunchEnd {
  bool was_told = false;     // a malleable job has been told to stop, and has exited
  bool has_stopped = false;  // at a new checkpoint
  AllocationChange change;   // asked for only if the job has neither stopped nor finished

  bool is_interruption() const { return has_stopped || !change.is_none(); }
};

// Make it before the launch.
class LaunchTraces {
 public:
  explicit LaunchTraces(const std::string& dir);

  // Each launch that gets as far as running the program leaves a contact of its own.
  bool has_come_up() const;
  // When a launcher has exited with `code`. Slurm is not asked if `run` itself is ending.
  LaunchEnd examine(int code, bool is_ending) const;

 private:
  std::string dir_;
  Watermark before_;
  std::optional<std::string> old_contact_;
};

}  // namespace cli

// A rank's processes as a restart makes them: the tree below its root, and one for each orphan.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "criu_bridge/driver/restore.hpp"
#include "criu_bridge/handover.hpp"
#include "criu_bridge/member_record.hpp"

namespace image {

// Everything throws base::Error. All of the processes end with this object.
class RankProcesses {
 public:
  // Fills in the images and pages of the image with that number.
  using Load = std::function<void(int image, criu_bridge::ToRestore& process)>;

  // Restores them, asleep. `record` is empty for a rank without members.
  RankProcesses(criu_bridge::Restorer& restorer, criu_bridge::MemberRecord record, const Load& load);

  void wake(criu_bridge::Handover handover);
  criu_bridge::OwnedChild& root() { return *trees_.front(); }

 private:
  using Process = criu_bridge::MemberRecord::Process;

  void restore_tree(criu_bridge::Restorer& restorer, const std::vector<Process>& tree, const Load& load);

  criu_bridge::MemberRecord record_;
  std::vector<std::unique_ptr<criu_bridge::OwnedChild>> trees_;
  std::vector<pid_t> sleepers_;
  criu_bridge::Renumbering numbers_;
  pid_t leader_ = 0;
};

}  // namespace image

// The process that the launcher started, which restores one rank and then stands for it.
//
// It reads its launch (relaunch.hpp), meets the shepherds of the other ranks (team.hpp), and agrees with them
// on what the launch is (step_choice.hpp). As a rule they then resume the job's images (resume.hpp). A launch
// by the job's own command may also be a finished step, or a job that has no image (without_image.hpp).
#pragma once

#include "criu_bridge/tool.hpp"

namespace shepherd {

// Starts with every signal blocked, and ends as the rank does.
[[noreturn]] void tend(const criu_bridge::ShepherdRequest& request);

}  // namespace shepherd

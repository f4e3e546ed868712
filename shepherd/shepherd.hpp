// The process that the launcher started, which restores one rank and then stands for it.
//
//   meet ─► rank 0 names a checkpoint ─► restore, checking every byte ─► all agree ─► roll files back ─► wake
//                        ▲──────────────── damaged on any rank ─────────────┘
//
// A restored process sleeps until it is woken. So the image is read only once, and nothing that the user owns
// has changed until every rank is known to have been restored.
//
// A launch by the job's own command may also turn out to be a finished step, which is skipped, or a job
// without a checkpoint, whose changes are taken back before the shepherd turns into the program again.
#pragma once

#include "criu_bridge/tool.hpp"

namespace shepherd {

// Starts with every signal blocked, and ends as the rank does.
[[noreturn]] void tend(const criu_bridge::ShepherdRequest& request, std::string_view mpi);

}  // namespace shepherd

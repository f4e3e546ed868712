// The process that the launcher started, which restores one rank and then stands for it.
//
//   meet ─► rank 0 names a checkpoint ─► restore, checking every byte ─► all agree ─► roll files back ─► wake
//                        ▲──────────────── damaged on any rank ─────────────┘
//
// A restored process sleeps until it is woken. So the image is read only once, and nothing that the user owns
// has changed until every rank is known to have been restored.
#pragma once

#include <optional>
#include <string>

#include "store/layout.hpp"

namespace cli {

struct RestartRequest {
  std::string dir;                        // absolute
  std::optional<store::CheckpointId> id;  // nothing: the newest that is whole
  std::optional<std::string> preload;     // the entry of the environment that was kept from this process
};

// Starts with every signal blocked, and ends as the rank does.
[[noreturn]] void shepherd(const RestartRequest& request);

}  // namespace cli

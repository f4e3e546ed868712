#pragma once

#include <vector>

#include "criu_bridge/locate.hpp"

namespace criu_bridge {

// Takes a snapshot of this single-threaded process through a dump, a restore and a handover, exactly as a
// job would, and checks its memory afterwards. Returns the CRIU that did it. Throws base::Error.
Criu rehearse(const std::vector<Criu>& candidates);

}  // namespace criu_bridge

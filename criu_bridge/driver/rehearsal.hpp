#pragma once

#include <string>
#include <vector>

#include "criu_bridge/driver/locate.hpp"

namespace criu_bridge {

// Takes a snapshot of this process through a dump, a restore and a handover, exactly as a job would, and
// checks its memory afterwards. The snapshot also maps `files`. Call it from the main thread. Throws
// base::Error.
void rehearse(const Criu& criu, const std::vector<std::string>& files = {});

// The first of find_criu()'s that passes a rehearsal. The last is taken without one, so that a host with one
// CRIU pays nothing.
Criu choose_criu(const std::vector<Criu>& candidates);

}  // namespace criu_bridge

// An NFS client goes on believing what it has seen of a file, or that a name is missing, for up to a minute.
// So the hosts that did not do the rollback look again at all that it has changed.
#pragma once

#include <cstdint>

#include "base/settings.hpp"
#include "shepherd/team.hpp"

namespace shepherd {

// On all ranks: journal::plan_roll_back() on those that may have something to undo.
Team::Step plan_for_all_hosts(Team& team, const base::Settings& settings, std::uint64_t checkpoint);

// On all ranks. `undo` is from that.
void undo_for_all_hosts(Team& team, const Team::Step& undo, const base::Settings& settings,
                        std::uint64_t checkpoint);

}  // namespace shepherd

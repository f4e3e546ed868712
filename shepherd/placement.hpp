// Ranks that share memory must stay on one host.
//
// A rank knows what it had, but not who else had it. So if the ranks of its old host are now on several, its
// shepherd leaves its list in the meeting's room, under that host, and reads the lists of the ranks that it
// has been parted from. Of two shepherds the later sees the earlier, so none has to wait.
#pragma once

#include "criu_bridge/fields.hpp"
#include "shepherd/conditions.hpp"
#include "shepherd/team.hpp"

namespace shepherd {

// On all ranks. It counts only those that have a list.
bool is_parted_from_old_host(Team& team, const base::Records& records);

// `sharing` is the rank's process::files::kSharingRecord.
void require_placement(const Resumption& resumption, const criu_bridge::Fields& sharing);

}  // namespace shepherd

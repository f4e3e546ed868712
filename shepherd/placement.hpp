// Ranks that share memory must stay on one host.
//
// A rank knows what it had, but not who else had it. So each shepherd leaves its rank's list in the meeting's
// room, under the rank's old host, and reads the lists of the ranks that it has been parted from. Of two
// shepherds the later sees the earlier, so none has to wait. If the placement is the same, no list is read.
#pragma once

#include "criu_bridge/fields.hpp"
#include "shepherd/conditions.hpp"

namespace shepherd {

// `sharing` is the rank's process::files::kSharingRecord.
void require_placement(const Resumption& resumption, const criu_bridge::Fields& sharing);

}  // namespace shepherd

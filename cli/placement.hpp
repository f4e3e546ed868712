// Ranks that share memory must stay on one host, and ranks whose hosts each had a file of one name must stay
// apart.
//
// A rank knows what it had, but not who else had it. So each shepherd leaves its rank's list in the meeting's
// room, signs in under the rank's old host and under its new one, and reads the lists of those that it has
// left or joined. Of two shepherds the later sees the earlier, so none has to wait. If the placement is the
// same, no list is read.
#pragma once

#include "cli/conditions.hpp"
#include "criu_bridge/fields.hpp"

namespace cli {

// `sharing` is the rank's process::files::kSharingRecord.
void require_placement(const Resumption& resumption, const criu_bridge::Fields& sharing);

}  // namespace cli

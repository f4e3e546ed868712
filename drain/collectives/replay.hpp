// After a restart from a lowered cut: this rank's parts in collectives that it had finished, and that a peer
// has yet to call. The lead thread issues them again from the log, into scratch memory, before it goes on.
//
// A blocking one may wait for that peer, as on another network, and the rank can be saved in it. Later
// collectives on its communicator wait until it has been issued, on every thread.
#pragma once

#include "drain/collectives/native_call.hpp"
#include "drain/collectives/part_log.hpp"

namespace drain {

// In a restored process, before its communicators are rebuilt. `parts` replace any that were still to come.
void plan_replays(const std::vector<LoggedPart>& parts);
// Tests the nonblocking ones. An idle task does that too.
void finish_replays();
// Those that have not ended.
std::vector<NativeCall> open_replays();
// Whether one has yet to be issued.
bool awaits_replay(const seqnum::Counter& counter);
inline bool awaits_replay(const Comm& comm) { return comm.is_replaying() && awaits_replay(*comm.counter); }

}  // namespace drain

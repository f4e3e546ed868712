// Dumping a snapshot (snapshot_wait.hpp). Everything throws base::Error.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "criu_bridge/driver/images.hpp"
#include "criu_bridge/driver/locate.hpp"
#include "criu_bridge/driver/pages.hpp"

namespace criu_bridge {

inline constexpr std::string_view kSnapshotDied =
    "the snapshot was killed before it could be dumped, perhaps for lack of memory";

// Waits until the snapshot's name is one that `is_awaited` accepts, and returns it.
std::string await_name(pid_t snapshot, const std::function<bool(const std::string&)>& is_awaited);
// Returns once the snapshot has shed all that is not to be saved.
void await_snapshot(pid_t snapshot);
// The same for a rank's snapshot, which first has to be told to get ready.
void prepare_snapshot(pid_t snapshot);

// What the images call the snapshot's executable. It goes by its inode, since it may have lost its path.
std::string executable_name(pid_t snapshot);

// Hands `sink` the pages, and leaves the snapshot dead. `place` is as for SocketDir.
Images dump(const Criu& criu, pid_t snapshot, const std::string& place, const PageSink& sink);

}  // namespace criu_bridge

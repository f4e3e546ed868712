// Starts a helper that is nobody's child, so that the application's wait() and SIGCHLD never see it.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace criu_bridge {

// `words` are the ckptpmpi command and its arguments. It starts with every signal blocked, and with these two
// as its standard input and output. Takes about a millisecond, whatever the size of this process. Throws
// base::Error.
pid_t spawn_orphan(const std::vector<std::string>& words, int input, int output, bool gives_way);

// In a helper: has another process give way as much as this one does. Best effort.
void schedule_as_this_process(pid_t other);

}  // namespace criu_bridge

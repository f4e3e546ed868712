// Small dealings with other processes.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/scoped_fd.hpp"

namespace criu_bridge {

// Read end first; closed on exec. Throws base::Error.
std::array<base::ScopedFd, 2> make_pipe();

// Becomes readable when `pid` ends. Throws base::Error.
base::ScopedFd watch_for_end(pid_t pid);

// Waits for a child and returns its wait status.
int reap(pid_t child);

// "exited with 1" or "was killed by SIGKILL".
std::string describe_end(int status);

// To a snapshot, or a restored process that still sleeps (snapshot_wait.hpp). Throws base::Error.
void send_order(pid_t pid, std::uint64_t order);

// A null-ended array for exec, valid while `words` is.
std::vector<char*> as_argv(const std::vector<std::string>& words);

// Closes `first` and every descriptor above it. Async-signal-safe.
void close_from(int first);

}  // namespace criu_bridge

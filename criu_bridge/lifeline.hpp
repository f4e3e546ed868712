// Ties another process's life to this one's.
//
// PR_SET_PDEATHSIG cannot do that for an orphan, for a program with a file capability, or for a process that
// CRIU has only half restored. Instead this process holds both ends of a pipe, each set to send SIGKILL to
// the other process when its opposite closes. The kernel does the rest, however this process dies, and never
// mistakes a later user of the pid for the target.
#pragma once

#include <sys/types.h>

#include <array>

#include "base/scoped_fd.hpp"

namespace criu_bridge {

// Destroying it kills the target too.
class Lifeline {
 public:
  // A negative target is a process group. If this throws base::Error, it has killed the target.
  explicit Lifeline(pid_t target);

 private:
  std::array<base::ScopedFd, 2> ends_;
};

}  // namespace criu_bridge

// The rank's two pids: the first, which the application keeps seeing, and the one that the kernel has given
// it since the last restart. continuity/identity.hpp translates what the application passes to the kernel.
// Everything here is async-signal-safe.
#pragma once

#include <sys/types.h>

namespace process {

struct RankPids {
  pid_t first = 0;
  pid_t now = 0;
};
const RankPids& rank_pids();

pid_t kernel_pid();
// Leaves any other pid than the rank's as it is.
pid_t to_application_pid(pid_t kernel);

// False in a child that the application has forked.
bool is_rank_process();
void become_rank_process();
// In a restored process, before anything asks for the pid.
void note_new_pid();

}  // namespace process

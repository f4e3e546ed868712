// The two pids of each of a rank's processes: the first, which the application keeps seeing, and the one that
// the kernel has given it since the last restart. continuity/identity.hpp translates what the application
// passes to the kernel. Everything here but renumber() is async-signal-safe.
#pragma once

#include <sys/types.h>

#include <optional>

#include "criu_bridge/renumbering.hpp"

namespace process {

struct OwnPids {
  pid_t first = 0;
  pid_t now = 0;
};
const OwnPids& own_pids();

pid_t kernel_pid();

// A process that was started after a restart may have the first pid of a restored one. It is then shown under
// a number beyond any that the kernel gives.
pid_t to_application_pid(pid_t kernel);
// Nothing for a number that needs no translation, as far as this rank's processes go.
std::optional<pid_t> known_kernel_pid(pid_t application);

// The restored processes of this rank; null before the first restart. A program that is started after
// one gets them before become_own_process().
const criu_bridge::Renumbering* renumbering();
void renumber(criu_bridge::Renumbering numbers);

// False in a child of vfork, which shares its parent's memory, and in a forked child of a job that is not
// checkpointed.
bool is_own_process();
void become_own_process();
// In a restored process, before anything asks for the pid.
void note_new_pid();

}  // namespace process

// The application keeps seeing its first pid, although each restart gives the process a new one.
//
// getpid() gives the first pid to the application half and the kernel's to the MPI half (`where` InsideMpi).
// Everything here is async-signal-safe.
#pragma once

#include <sys/types.h>

#include <array>

namespace process {

pid_t kernel_pid();

// Both leave any other pid as it is. The second also knows the host's other ranks, and a process group,
// given as a negative pid.
pid_t to_application_pid(pid_t kernel);
pid_t to_kernel_pid(pid_t application);
// For calls that take a pid or the id of any thread.
pid_t to_kernel_thread_id(pid_t application);

// False in a child that the application has forked.
bool is_rank_process();
void become_rank_process();
// In a restored process, before anything asks for the pid.
void note_new_pid();

using ProcPath = std::array<char, 256>;

// Returns `path`, or, if it lies under /proc/<first pid> in a restored process, the same file under
// the new pid, written into `buffer`.
const char* translate_proc_path(const char* path, ProcPath& buffer);

}  // namespace process

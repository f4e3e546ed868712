// The application keeps seeing its first pid, although each restart gives the process a new one.
//
// getpid() gives the first pid to the application half and the kernel's to the MPI half (`where` InsideMpi).
// Everything here is async-signal-safe.
#pragma once

#include <sys/types.h>

#include <array>

#include "process/threads/pids.hpp"

namespace process {

// Knows the rank's processes, the host's other ranks, and a process group, given as a negative pid. Leaves
// any other pid as it is.
pid_t to_kernel_pid(pid_t application);
pid_t to_application_group(pid_t kernel);
pid_t to_application_session(pid_t kernel);
// For calls that take a pid or the id of any thread.
pid_t to_kernel_thread_id(pid_t application);

using ProcPath = std::array<char, 256>;

// Returns `path`, or, if it lies under /proc/<first pid> of a restored process, the same file under
// the new pid, written into `buffer`.
const char* translate_proc_path(const char* path, ProcPath& buffer);

// For the MPI half. A rank that is restored in a container has a pid namespace to itself, where its peers are
// not to be seen, and UCX shares no memory with a process whose start time it cannot read. So for a process
// that is absent there, /proc/PID/stat is that of the namespace's keeper. Returns any other `path` as it is.
const char* translate_peers_proc_path(const char* path);

}  // namespace process

// The application keeps seeing its first pid, although each restart gives the process a new one.
//
// getpid() gives the first pid to the application half and the kernel's to the MPI half (`where` InsideMpi).
// Everything here is async-signal-safe.
#pragma once

#include <sys/types.h>

#include <array>

namespace process {

pid_t kernel_pid();

using ProcPath = std::array<char, 256>;

// Returns `path`, or, if it lies under /proc/<first pid> in a restored process, the same file under
// /proc/self, written into `buffer`.
const char* translate_proc_path(const char* path, ProcPath& buffer);

}  // namespace process

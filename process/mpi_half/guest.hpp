// A second MPI in the process, for a job that is restarted under another one than it was linked with.
//
// An MPI calls its own public functions, and the loader binds those calls to the first definition: ours,
// which expects the first MPI's handles. So they are bound again, to the guest's own. RTLD_DEEPBIND would do
// that too, but would also hide the guest's threads and memory from our interposers, and the application's
// `environ` and allocator from the guest.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

// After reset_mpi_half(), with `where` InsideMpi. Opens a library that links the guest, which joins the MPI
// half. Returns its handle. Throws base::Error.
void* open_guest(const char* path);
// After reset_mpi_half(), if the job is back with its first MPI.
void dismiss_guest();

// For whatever is opened inside MPI.
void bind_to_guest(std::span<const platform::Library> brought);

}  // namespace process

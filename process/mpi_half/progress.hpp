// A place inside MPI's blocking calls where a thread can stop: just before MPI polls its network.
//
// MPI is between two steps there, and holds no lock, so the drain may call it. The libraries of the MPI half
// are bound to a stub in place of the function that their family names (family::Progress).
#pragma once

#include "platform/elf.hpp"

namespace process {

// For each library that joins the MPI half.
void watch_progress_of(const platform::Library& library);

// The stubs call `visitor` while parking_wanted. With `locks_for_threads`, MPI holds a lock after all if it
// provides MPI_THREAD_MULTIPLE.
void visit_progress_with(void (*visitor)(bool locks_for_threads));

}  // namespace process

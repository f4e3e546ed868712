// What the MPI half leaves in libc, and the reset that takes it out. reset_mpi_half() is in process.hpp.
#pragma once

#include <pthread.h>

namespace process {

// `creator` is the return address of pthread_key_create, or null once the key is deleted.
void note_thread_key(pthread_key_t key, const void* creator, void (*destructor)(void*));

// Each thread that is started again calls this, for the libraries that were reset.
void reset_thread_locals();

}  // namespace process

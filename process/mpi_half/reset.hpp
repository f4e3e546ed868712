// The MPI reset: making a restored process look, to MPI, as if MPI had never run in it.
//
// An image holds all of a rank's memory, so it also holds the old MPI, whose sockets, shared memory and
// launcher are gone. MPI_Init must run again, and an MPI allows that only once in a process. MPI_Finalize
// would need the old peers, and the libraries cannot be unloaded, since the program is linked with them. So
// they are put back, in place, to what they were when the loader had just mapped them.
//
// The "MPI half" is what is reset: libmpi, its transports and plugins, and the libraries that only they use
// (ownership.hpp). All else is the "application half" and stays as it is. That includes the C library, which
// both halves share. No saved stack has a frame of the MPI half on it (threads/thread_state.hpp), and the
// application holds none of MPI's pointers, since its handles are ours.
//
// reset_mpi_half() takes these steps:
// 1. It removes every way in which old code could still be called: the destructors of thread keys, signal
//    handlers, exit and fork handlers, and MPI's threads. None of those handlers is run.
// 2. It frees the heap blocks and mappings that the half had taken (mpi_memory.hpp). If there is doubt whose
//    they are, they are leaked, which is always safe.
// 3. It reads each library's writable data from the file again, and relocates it (reload.hpp). Thread-local
//    variables get their first values.
// 4. It runs the libraries' constructors. A plugin's wait until the new MPI opens that plugin.
//
// The caller then starts MPI in the usual way, under the new launcher.
#pragma once

#include <pthread.h>

namespace process {

// In a restored process, on the lead thread, before MPI is started again. Throws base::Error.
void reset_mpi_half();

// `creator` is the return address of pthread_key_create, or null once the key is deleted.
void note_thread_key(pthread_key_t key, const void* creator, void (*destructor)(void*));

// Each thread that is started again calls this, for the libraries that were reset.
void reset_thread_locals();

}  // namespace process

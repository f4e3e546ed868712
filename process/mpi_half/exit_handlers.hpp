// The exit handlers of the MPI half.
//
// Handlers run newest first. Those that MPI registers at a restart are newer than the application's, yet one
// of the application's may still call MPI. So they are kept from libc, and run when their library is
// finalised.
#pragma once

namespace process {

struct ExitHandler {
  void (*function)(void*);
  void* argument;
  void* library;  // its __dso_handle
};

// True from the reset until the new MPI has started, while no code of the application runs.
void keep_exit_handlers_back(bool keep);

// False if it is for libc to hold.
bool try_keep_back(const ExitHandler& handler);
void run_kept_handlers(const void* library);
void run_unless_discarded(const ExitHandler& handler);

// Drops the library's exit and fork handlers without running them.
void discard_handlers(void* library);

}  // namespace process

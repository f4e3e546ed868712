// Parks the threads of this process, and starts them again in a restored one.
//
// The lead thread keeps a roll with one entry for each thread that /proc lists, and signals each until it has
// answered. A thread parks itself, in the signal's handler or at a safe point, by putting its record into its
// entry. Only the lead thread takes it out again. So a thread that comes too late finds no entry and runs on.
#pragma once

#include <ucontext.h>

#include <functional>
#include <vector>

#include "base/clock.hpp"
#include "process/threads/former_threads.hpp"
#include "process/threads/thread.hpp"

namespace process {

// On a thread other than the lead. `interrupted` is null at a safe point. Async-signal-safe.
void park_if_wanted(const ucontext_t* interrupted);
bool threads_are_wanted();

// With the application's threads parked. On failure why_not_parked() says why.
bool park_mpi_threads(base::Deadline deadline);
void release_mpi_threads();

// From the lead thread, while every other is parked. The errand may allocate, since none holds a lock of
// libc's.
std::vector<pid_t> parked_application_threads();
void run_on_thread(pid_t tid, const std::function<void()>& errand);

// In a restored process. Each thread of the old MPI half runs once more, only to end, so that glibc takes
// back its stack, its thread-local storage and its cached memory. Throws base::Error.
void end_mpi_threads();

// In a restored process. The threads stay parked until they are released. Throws base::Error.
std::vector<NewThreadId> restart_application_threads();

}  // namespace process

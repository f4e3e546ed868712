// Whether a thread that a signal has interrupted may be parked there.
//
// Invariant: a parked thread holds no lock of libc's, the loader's or the allocator's. The lead thread goes
// on to call all three, and MPI's threads never come back to let go of theirs.
//
// Outside these three and our own library, every instruction is safe; their few ways of calling back into a
// program under a lock are marked with NoParking. Inside libc, the thread's libc frames are unwound, and no
// others, since hand-written kernels often have wrong unwind tables. It is safe there in a function with no
// frame (memcpy and its kin), in a system call that the program asked for directly, and in any wait but that
// for one of libc's own locks.
#pragma once

#include <ucontext.h>

namespace process {

// Notes where the libraries lie. Call before the first signal is sent.
void map_unsafe_code();

bool is_allocator_code(const void* address);

// From the handler of kParkSignal. A thread that is found inside libc again and again is made to signal
// itself on its way out.
bool is_safe_place(const ucontext_t& interrupted);

}  // namespace process

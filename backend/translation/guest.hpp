// Points backend::mpi at another MPI after a restart. docs/another-mpi.md says what users see, and abi.hpp
// how the two builds meet.
#pragma once

namespace translation {

// Before the MPI half is reset, if the job is about to run under a guest.
void prepare_to_leave_home();

// After each reset. `library` is the guest's libckptpmpi-guest.so, already opened. Throws base::Error.
void use_guest(void* library);
void use_home();

}  // namespace translation

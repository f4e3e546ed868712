// Points backend::mpi at another MPI after a restart. docs/another-mpi.md says what users see, and abi.hpp
// how the two meet. A family whose MPIs all have one binary interface needs no translation: untranslated.cpp.
#pragma once

namespace translation {

// After backend::load(). Where the library lacks a function with large counts, the one with ints stands in.
void fill_gaps();

// Before the MPI half is reset, if the job is about to run under a guest.
void prepare_to_leave_home();

// After each reset. `library` is the guest library, or where nothing is translated, the MPI itself. Throws
// base::Error.
void use_guest(void* library);
void use_home();

}  // namespace translation

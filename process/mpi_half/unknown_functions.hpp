// The program's MPI may have functions that the mpi.h which we were built with does not declare. They would
// be handed our virtual handles, and their messages would escape a checkpoint. So the program's imports of
// them are bound to our function of the same meaning, or else to one that ends the job by name when it is
// called.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

// Once the library is bound to `mpi`.
void guard_unknown_functions(const platform::Library& mpi, std::span<const platform::Library> all);
// For what the program opens afterwards. Does nothing before.
void guard_later_libraries(std::span<const platform::Library> all, std::span<const platform::Library> fresh);

// A program that looks MPI's functions up in MPI's own handle, as ctypes and Julia do, must find ours. So
// they are written into that library's table of symbols. The profiling names stay, and lead us to the real
// ones.
void show_our_functions(const platform::Library& mpi, const platform::Library& own);

}  // namespace process

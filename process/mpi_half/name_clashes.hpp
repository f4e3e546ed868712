// Keeps our exports from capturing symbols of the program's own.
//
// This library comes early in the loader's search. That is how it gets the calls of MPI and libc, but it
// would also get those of a program's function or variable that merely has such a name: R's Rmpi has an
// mpi_wait, and a solver may have an array called `times`. So each such import is bound to what the loader
// would have chosen without us, unless that is MPI's Fortran bindings, libc, or another interposer.
//
// Fortran's names without an underscore are so likely in C that we do not even export them, lest the linker
// choose ours. Imports that would reach MPI's bindings by those names are bound to us here.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

// For the libraries in `fresh`, whose symbols the loader looks for in the global scope and then in `scope`.
void settle_name_clashes(std::span<const platform::Library> all, std::span<const platform::Library> fresh,
                         std::span<const platform::Library> scope);

}  // namespace process

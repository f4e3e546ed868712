// Points some imports of one library of the MPI half at functions of ours, through its global offset table.
// They note the memory that it takes (mpi_memory.hpp), and show it libc's functions where it looks for code
// to patch. The application's calls of the same functions cost nothing.
#pragma once

#include "process/library.hpp"

namespace process {

void redirect_imports(const Library& library);
void restore_imports(const Library& library);

}  // namespace process

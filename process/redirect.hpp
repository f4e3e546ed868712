// Points one library's imports of malloc, mmap and their kin at functions of ours, through its global offset
// table. These note the memory that it takes (mpi_memory.hpp). The application's calls cost nothing more.
#pragma once

#include "process/library.hpp"

namespace process {

void redirect_imports(const Library& library);
// False if someone else has since written to the table.
bool imports_are_redirected(const Library& library);
void restore_imports(const Library& library);

}  // namespace process

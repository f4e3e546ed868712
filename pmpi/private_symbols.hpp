// What each file in family/ defines for layer.cpp.
#pragma once

#include "platform/elf.hpp"

namespace pmpi {

// Before any entry point is called. `library` is the program's MPI.
void adopt_private_symbols(const platform::Library& library);

}  // namespace pmpi

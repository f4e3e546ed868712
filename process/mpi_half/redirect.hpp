// Points some of one library's imports at functions of ours, through its global offset table. These note the
// memory that it takes (mpi_memory.hpp) and keep it out of libc's hidden state (private_libc_state.hpp). The
// application's calls of the same functions cost nothing more.
#pragma once

#include "platform/elf.hpp"

namespace process {

void redirect_imports(const platform::Library& library);
// False if someone else has since written to the table.
bool imports_are_redirected(const platform::Library& library);
void restore_imports(const platform::Library& library);

}  // namespace process

// Stand-ins for the interposed functions that older releases of glibc lack.
//
// One library serves every release, so it exports these names on all. A program that looks for one by dlsym
// or by a weak reference finds it, and it must work.
#pragma once

#include <string_view>

namespace platform::glibc {

// Null if there is none.
void* stand_in_for(std::string_view name);

}  // namespace platform::glibc

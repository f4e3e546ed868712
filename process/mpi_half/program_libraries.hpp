// What is done to the program's libraries as they are loaded: their imports are mended (name_clashes.hpp,
// transports.hpp), and some are recognised.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

// At start-up.
void prepare_linked_libraries();
// After a dlopen of the program's. `before` is what was loaded before it.
void prepare_opened_libraries(const platform::Library& opened, std::span<const platform::Library> before);

}  // namespace process

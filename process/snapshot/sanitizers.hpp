// A program under a sanitizer runs as without us, but cannot be saved: the tool keeps terabytes of shadow
// memory, and its own list of the threads and their ids.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

// At start-up: none can be loaded later.
void note_sanitizer(std::span<const platform::Library> all);

// Before any thread is parked: the tool starts them all, so it is not known which are MPI's. Throws
// base::Error.
void refuse_sanitizer();

}  // namespace process

// Whether a buffer that the program gives to MPI may lie on a GPU, where the layer cannot read it.
#pragma once

#include <atomic>

#include "platform/elf.hpp"

namespace process {

// Global: the layer looks at it before it touches a buffer.
extern constinit std::atomic<bool> may_have_device_memory __attribute__((visibility("hidden")));

// For each library that is there when MPI starts, or that the program opens later.
void note_possible_device_driver(const platform::Library& library);

}  // namespace process

// Language run-times that handle SIGUSR1 or SIGUSR2 for ends of their own. The JVM suspends its threads with
// the second, and crashes on one from outside. R quits on either. Such a handler says nothing of what the
// program wants, so a trigger from outside must not reach it.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

void note_language_runtimes(std::span<const platform::Library> fresh);

// Async-signal-safe.
bool is_language_runtime_code(const void* address);

}  // namespace process

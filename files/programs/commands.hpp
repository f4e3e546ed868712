// system() and popen(). libc's own would start the shell past the interposers, and wait for it by a pid that
// a restart changes.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <optional>

namespace files {

int run_command(const char* command);
FILE* open_command(const char* command, const char* mode);

// Before a stream is closed: the process to wait for afterwards, if open_command() has made it.
std::optional<pid_t> take_command(FILE* stream);
int await_command(pid_t shell);  // its wait status, or -1

}  // namespace files

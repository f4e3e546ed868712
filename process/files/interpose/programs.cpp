// Calls that start another program.
#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "process/files/hooks.hpp"
#include "process/files/object_hooks.hpp"
#include "process/interpose/interpose.hpp"
#include "process/variable_notes.hpp"

using process::files::made_descriptor;
using process::files::note_program;
using process::files::PresentPath;

namespace {

// Takes the arguments of execl and its kin off `rest`. They go on the stack, since a vfork child shares the
// heap.
template <class Call>
int with_arguments(const char* first, va_list& rest, Call call) {
  std::size_t count = 1;
  va_list counted;
  va_copy(counted, rest);
  for (const char* next = first; next != nullptr; next = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t index = 1; index < count; ++index) arguments[index] = va_arg(rest, char*);
  return call(arguments);
}

}  // namespace

CKPT_EXPORT int system(const char* command) {
  process::note_child_command(command, nullptr);
  note_program(command);
  return CKPT_NEXT(system)(command);
}

CKPT_EXPORT FILE* popen(const char* command, const char* mode) {
  process::note_child_command(command, nullptr);
  note_program(command);
  FILE* stream = CKPT_NEXT(popen)(command, mode);
  if (stream != nullptr) made_descriptor(::fileno_unlocked(stream));
  return stream;
}

CKPT_EXPORT int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                            const posix_spawnattr_t* attributes, char* const arguments[],
                            char* const environment[]) {
  process::note_child_command(path, arguments);
  note_program(path);
  return CKPT_NEXT(posix_spawn)(pid, PresentPath(path).get(), actions, attributes, arguments, environment);
}

CKPT_EXPORT int posix_spawnp(pid_t* pid, const char* name, const posix_spawn_file_actions_t* actions,
                             const posix_spawnattr_t* attributes, char* const arguments[],
                             char* const environment[]) {
  process::note_child_command(name, arguments);
  note_program(name);
  return CKPT_NEXT(posix_spawnp)(pid, PresentPath(name).get(), actions, attributes, arguments, environment);
}

CKPT_EXPORT int execve(const char* path, char* const arguments[], char* const environment[]) noexcept {
  process::note_child_command(path, arguments);
  note_program(path);
  return CKPT_NEXT(execve)(PresentPath(path).get(), arguments, environment);
}

CKPT_EXPORT int execv(const char* path, char* const arguments[]) noexcept {
  process::note_child_command(path, arguments);
  note_program(path);
  return CKPT_NEXT(execv)(PresentPath(path).get(), arguments);
}

CKPT_EXPORT int execvp(const char* name, char* const arguments[]) noexcept {
  process::note_child_command(name, arguments);
  note_program(name);
  return CKPT_NEXT(execvp)(PresentPath(name).get(), arguments);
}

CKPT_EXPORT int execvpe(const char* name, char* const arguments[], char* const environment[]) noexcept {
  process::note_child_command(name, arguments);
  note_program(name);
  return CKPT_NEXT(execvpe)(PresentPath(name).get(), arguments, environment);
}

CKPT_EXPORT int fexecve(int fd, char* const arguments[], char* const environment[]) noexcept {
  process::note_child_command(arguments[0], arguments);
  note_program(arguments[0]);
  return CKPT_NEXT(fexecve)(fd, arguments, environment);
}

CKPT_EXPORT int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_arguments(first, rest, [&](char** arguments) { return ::execv(path, arguments); });
  va_end(rest);
  return result;
}

CKPT_EXPORT int execlp(const char* name, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_arguments(first, rest, [&](char** arguments) { return ::execvp(name, arguments); });
  va_end(rest);
  return result;
}

CKPT_EXPORT int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_arguments(
      first, rest, [&](char** arguments) { return ::execve(path, arguments, va_arg(rest, char**)); });
  va_end(rest);
  return result;
}

// Interposers that read and change the environment.
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "process/continuity/python_variables.hpp"
#include "process/continuity/variable_notes.hpp"
#include "process/interpose/interpose.hpp"

namespace {

char* value_of_variable(std::string_view name) {
  if (name.empty()) return nullptr;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (**entry == name.front() && std::strncmp(*entry, name.data(), name.size()) == 0 &&
        (*entry)[name.size()] == '=') {
      return *entry + name.size() + 1;
    }
  }
  return nullptr;
}

char* read_variable(std::string_view name, const void* caller) {
  process::note_variable_read(name, caller);
  return value_of_variable(name);
}

}  // namespace

CKPT_EXPORT char* getenv(const char* name) noexcept {
  return read_variable(name, __builtin_return_address(0));
}

CKPT_EXPORT char* secure_getenv(const char* name) noexcept {
  return ::getauxval(AT_SECURE) != 0 ? nullptr : read_variable(name, __builtin_return_address(0));
}

CKPT_EXPORT int setenv(const char* name, const char* value, int overwrite) noexcept {
  const int result = CKPT_NEXT(setenv)(name, value, overwrite);
  // Without `overwrite` it only gives a default, and what is read later may still be the launcher's.
  if (result == 0 && overwrite != 0) process::note_variable_set(name, __builtin_return_address(0));
  return result;
}

CKPT_EXPORT int unsetenv(const char* name) noexcept {
  const int result = CKPT_NEXT(unsetenv)(name);
  if (result == 0 && !process::note_python_lookup(name))
    process::note_variable_set(name, __builtin_return_address(0));
  return result;
}

CKPT_EXPORT int putenv(char* entry) noexcept {
  const int result = CKPT_NEXT(putenv)(entry);
  if (result == 0) process::note_variable_set({entry, std::strcspn(entry, "=")}, __builtin_return_address(0));
  return result;
}

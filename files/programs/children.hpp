// The programs that a rank starts, and those that they start.
//
// Each gets libckptpmpi-child.so preloaded, which has the interposers for files and nothing of MPI. It
// records the program's changes in the rank's journal, which a variable names. Both are put into the
// environment at every exec, so they outlast one that has been cleaned. No cut is made while a child lives,
// so the period is the same for all its life.
#pragma once

#include <alloca.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace files {

// What goes into the environment of a child.
struct ChildSetup {
  std::string library{};
  std::string variable{};          // as NAME=value
  std::uint32_t period_count = 0;  // for which that was made
};

// Whether a rank has started this program, directly or not. Valid from the library's constructor on.
bool is_child_program();

// In the constructor of libckptpmpi-child.so.
void start_in_child_program();

// libckptpmpi-child.so is taken from the installation of the command `tool`. Until then children get nothing.
void use_installation(const std::string& tool);

// 0 if a child is to get `environment` as it is.
std::size_t room_for_child_environment(char* const* environment);
char* const* make_child_environment(char* const* environment, std::span<char> room);

// Calls `start` with the environment for a child. It is on the stack, since a vfork child shares the heap.
template <class Start>
int with_child_environment(char* const* environment, Start start) {
  const std::size_t size = room_for_child_environment(environment);
  if (size == 0) return start(environment);
  return start(make_child_environment(environment, {static_cast<char*>(alloca(size)), size}));
}

// For system() and popen(), which take no environment: a command that runs `command` in the right one.
std::string with_child_variables(std::string command);

enum class Lookup { AsGiven, InPath };
// Before a program is started. If it cannot load the library, the journal says so.
void check_program(const char* name, Lookup lookup);

}  // namespace files

// Notes, as it happens, what the program does with its environment.
//
// getenv is called before any constructor, from allocators and from signal handlers. So the notes are a
// table in static memory that only grows, and the note_ functions take no lock, allocate nothing and are
// async-signal-safe.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace process {

// `caller` is a return address. A variable that the program has set is its own: reading that is not noted.
void note_variable_read(std::string_view name, const void* caller) noexcept;
void note_variable_set(std::string_view name, const void* caller) noexcept;
// What earlier constructors set belongs to the launch: they run again before a restart.
void begin_noting_variables_set();

// A runtime that looks variables up in a copy of the environment, and a child program, show which ones they
// use only by their text. These two collect where that is: scripts, modules and classes that the
// application opens, and the commands that it starts. `arguments` may be null.
void note_possible_source(const char* path) noexcept;
void note_child_command(const char* command, const char* const* arguments) noexcept;

struct VariableNote {
  enum class Kind : std::uint8_t { Read, Set, Source, ChildWord };

  Kind kind = Kind::Read;
  const void* caller = nullptr;
  std::string_view text;
};

std::vector<VariableNote> variable_notes();
// Whether a variable was read that found no room in the table.
bool variable_reads_were_lost();

}  // namespace process

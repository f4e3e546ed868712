#include "process/continuity/variables.hpp"

#include <filesystem>
#include <set>
#include <utility>

#include "base/paths.hpp"
#include "base/variables.hpp"
#include "criu_bridge/variable_record.hpp"
#include "platform/elf.hpp"
#include "process/continuity/python_variables.hpp"
#include "process/continuity/variable_notes.hpp"
#include "process/mpi_half/mpi_libraries.hpp"
#include "process/mpi_half/ownership.hpp"

namespace process {
namespace {

struct Launches {
  std::string program;
  std::string directory;
  std::vector<std::string> arguments;
  base::Variables given;    // by the present launch
  base::Variables earlier;  // by earlier ones only. A runtime's copy of the environment still has them
};

// Global for the constructor below, which is handed no object of ours.
Launches& launches() {
  static auto* const instance = new Launches;
  return *instance;
}

// The loader passes main's arguments to every constructor.
__attribute__((constructor)) void note_arguments(int count, char** arguments) {
  if (count > 0) launches().arguments.assign(arguments + 1, arguments + count);
}

bool counts_as_read(const VariableNote& note) {
  const base::VariableKind kind = base::kind_of_variable(note.text);
  if (kind == base::VariableKind::Surroundings) return false;
  const std::optional<platform::Library> reader = platform::library_at(note.caller);  // none for a script
  if (kind == base::VariableKind::Tuning) return reader && reader->is_executable();
  return !reader || !(is_own_library(*reader) || belongs_to_mpi_half(note.caller));
}

std::set<std::string> names_read(std::span<const VariableNote> notes) {
  std::set<std::string> names;
  for (const VariableNote& note : notes) {
    if (note.kind == VariableNote::Kind::Read && counts_as_read(note)) names.emplace(note.text);
  }
  return names;
}

std::vector<std::string> texts_of(std::span<const VariableNote> notes, VariableNote::Kind kind) {
  std::vector<std::string> texts;
  for (const VariableNote& note : notes) {
    if (note.kind == kind) texts.emplace_back(note.text);
  }
  return texts;
}

base::Variables as_stored(const base::Variables& variables) {
  base::Variables stored;
  for (const auto& [name, value] : variables) {
    if (base::kind_of_variable(name) != base::VariableKind::Surroundings)
      stored.emplace(name, base::stored_value(name, value));
  }
  return stored;
}

}  // namespace

void note_first_launch() {
  Launches& state = launches();
  std::error_code ignored;
  state.program = base::link_target("/proc/self/exe");
  state.directory = std::filesystem::current_path(ignored);
  state.given = base::present_variables();
  begin_noting_variables_set();
  look_for_python();
}

const base::Variables& launch_variables() { return launches().given; }

std::string variables_record() {
  const Launches& state = launches();
  const std::vector<VariableNote> notes = variable_notes();
  const std::set<std::string> read = names_read(notes);
  return criu_bridge::encode({.allocation = base::allocation_id(state.given),
                              .given = as_stored(state.given),
                              .earlier = as_stored(state.earlier),
                              .read = {read.begin(), read.end()},
                              .read_any = variable_reads_were_lost(),
                              .program = state.program,
                              .directory = state.directory,
                              .arguments = state.arguments,
                              .sources = texts_of(notes, VariableNote::Kind::Source),
                              .child_words = texts_of(notes, VariableNote::Kind::ChildWord)});
}

std::vector<std::string> note_new_launch(std::span<const std::string> environment, bool as_it_is) {
  Launches& state = launches();
  std::vector<std::string> whole(environment.begin(), environment.end());
  base::Variables before = std::exchange(state.given, base::parse_variables(environment));
  if (as_it_is) {
    state.earlier.clear();
    return whole;
  }
  for (const std::string& name : names_read(variable_notes())) {
    const auto old = before.find(name);
    if (old == before.end() || base::is_scratch_setting(name, old->second)) continue;
    if (state.given.insert(*old).second) whole.push_back(name + '=' + old->second);
  }
  state.earlier.merge(before);
  std::erase_if(state.earlier, [&](const auto& variable) { return state.given.contains(variable.first); });
  return whole;
}

}  // namespace process

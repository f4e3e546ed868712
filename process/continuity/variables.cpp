#include "process/continuity/variables.hpp"

#include <filesystem>
#include <set>
#include <utility>

#include <algorithm>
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
  // What restarts have changed. Written only while the application's threads are parked.
  std::set<std::string, std::less<>> outdated;  // entries, as NAME=value
  std::set<std::string, std::less<>> added;     // names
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

void note_changes(Launches& state, const base::Variables& before) {
  for (const auto& [name, value] : before) {
    const auto now = state.given.find(name);
    if (now == state.given.end() || now->second != value) state.outdated.insert(name + '=' + value);
  }
  for (const auto& [name, value] : state.given) {
    state.outdated.erase(name + '=' + value);
    if (!before.contains(name)) state.added.insert(name);
  }
}

std::vector<std::string> entries_of(const base::Variables& variables) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(name + '=' + value);
  return entries;
}

void append_new(std::vector<std::string>& list, const std::vector<std::string>& more) {
  std::set<std::string> known(list.begin(), list.end());
  std::ranges::copy_if(more, std::back_inserter(list),
                       [&](const std::string& item) { return known.insert(item).second; });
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

std::string variables_used_by_member() {
  const Launches& state = launches();
  const std::vector<VariableNote> notes = variable_notes();
  const std::set<std::string> read = names_read(notes);
  criu_bridge::VariableRecord record{};
  record.read.assign(read.begin(), read.end());
  record.read_any = variable_reads_were_lost();
  record.sources = texts_of(notes, VariableNote::Kind::Source);
  record.child_words = texts_of(notes, VariableNote::Kind::ChildWord);
  append_new(record.child_words, state.arguments);
  return criu_bridge::encode(record);
}

std::string with_members_variables(std::string_view record, std::string_view members) {
  criu_bridge::VariableRecord all = criu_bridge::decode_variable_record(record);
  const criu_bridge::VariableRecord more = criu_bridge::decode_variable_record(members);
  append_new(all.read, more.read);
  append_new(all.sources, more.sources);
  append_new(all.child_words, more.child_words);
  all.read_any |= more.read_any;
  return criu_bridge::encode(all);
}

std::vector<std::string> note_new_launch(std::span<const std::string> environment, bool as_it_is) {
  Launches& state = launches();
  std::vector<std::string> whole(environment.begin(), environment.end());
  base::Variables before = std::exchange(state.given, base::parse_variables(environment));
  if (as_it_is) {
    state.earlier.clear();
    note_changes(state, before);
    return whole;
  }
  for (const std::string& name : names_read(variable_notes())) {
    const auto old = before.find(name);
    if (old == before.end() || base::is_scratch_setting(name, old->second)) continue;
    if (state.given.insert(*old).second) whole.push_back(name + '=' + old->second);
  }
  note_changes(state, before);
  state.earlier.merge(before);
  std::erase_if(state.earlier, [&](const auto& variable) { return state.given.contains(variable.first); });
  return whole;
}

std::vector<std::string> note_new_launch_of_member(std::span<const std::string> former,
                                                   std::span<const std::string> present) {
  Launches& state = launches();
  const base::Variables was = base::parse_variables(former);
  const base::Variables is = base::parse_variables(present);
  const base::Variables before = state.given;
  for (const auto& [name, value] : was) {
    const auto own = state.given.find(name);
    if (own == state.given.end() || own->second != value) continue;
    if (const auto now = is.find(name); now != is.end()) {
      own->second = now->second;
    } else if (base::kind_of_variable(name) == base::VariableKind::Surroundings ||
               base::is_scratch_setting(name, value)) {
      state.given.erase(own);
    }
  }
  for (const auto& variable : is) {
    if (!was.contains(variable.first)) state.given.insert(variable);
  }
  note_changes(state, before);
  return entries_of(state.given);
}

std::optional<std::vector<std::string>> with_present_launch(const char* const* environment) {
  const Launches& state = launches();
  if (state.outdated.empty() || environment == nullptr) return std::nullopt;
  const char* const* end = environment;
  while (*end != nullptr) ++end;
  const auto is_outdated = [&](std::string_view entry) { return state.outdated.contains(entry); };
  if (std::none_of(environment, end, is_outdated)) return std::nullopt;
  std::vector<std::string> entries;
  std::set<std::string_view> wanted(state.added.begin(), state.added.end());
  for (const std::string_view entry : std::span(environment, end)) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (is_outdated(entry)) {
      wanted.insert(name);
    } else {
      wanted.erase(name);
      entries.emplace_back(entry);
    }
  }
  for (const auto& [name, value] : state.given) {
    if (wanted.contains(name)) entries.push_back(name + '=' + value);
  }
  return entries;
}

}  // namespace process

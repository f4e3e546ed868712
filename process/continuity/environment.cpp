#include "process/continuity/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <cstdlib>
#include <cstring>
#include "base/variables.hpp"
#include "process/continuity/variable_notes.hpp"
#include "process/mpi_half/mpi_libraries.hpp"

namespace process {
namespace {

using base::Variables;

struct Environment {
  Variables baseline;
  std::map<std::string, std::optional<std::string>> changes;  // no value: unset
  std::set<char*> texts;                                      // that the last restart has put into `environ`
};

// Global, like `environ`.
Environment& state() {
  static auto* const instance = new Environment;
  return *instance;
}

// Comparing with the baseline misses a variable that was given the value that it had.
void collect_changes_to_same_value(Environment& environment) {
  for (const VariableNote& note : variable_notes()) {
    if (note.kind != VariableNote::Kind::Set || belongs_to_mpi_half(note.caller)) continue;
    const auto now = environment.baseline.find(note.text);
    environment.changes.emplace(
        note.text, now != environment.baseline.end() ? std::optional(now->second) : std::nullopt);
  }
}

// The table and each text are blocks of malloc's, since Perl frees any environment but its first. We never
// free them: the application may hold what getenv returned.
void replace_environ(Environment& environment, const Variables& variables) {
  std::map<std::string_view, char*> reusable;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (environment.texts.contains(*entry)) reusable.emplace(*entry, *entry);
  }
  auto** const table = static_cast<char**>(std::calloc(variables.size() + 1, sizeof(char*)));
  if (table == nullptr) throw std::bad_alloc();
  char** next = table;
  for (const auto& [name, value] : variables) {
    const std::string text = fmt::format("{}={}", name, value);
    *next++ = reusable.contains(text) ? reusable.at(text) : ::strdup(text.c_str());
  }
  environment.texts = {table, next};
  environ = table;
}

}  // namespace

void take_environment_baseline() { state().baseline = base::present_variables(); }

void collect_environment_changes() {
  Environment& environment = state();
  Variables now = base::present_variables();
  for (const auto& [name, value] : now) {
    const auto before = environment.baseline.find(name);
    if (before == environment.baseline.end() || before->second != value) environment.changes[name] = value;
  }
  for (const auto& [name, value] : environment.baseline) {
    if (!now.contains(name)) environment.changes[name] = std::nullopt;
  }
  environment.baseline = std::move(now);
}

void adopt_environment(std::span<const std::string> launcher) {
  collect_environment_changes();
  Environment& environment = state();
  collect_changes_to_same_value(environment);
  Variables merged = base::parse_variables(launcher);
  for (const auto& [name, value] : environment.changes) {
    if (value) {
      merged[name] = *value;
    } else {
      merged.erase(name);
    }
  }
  replace_environ(environment, merged);
  environment.baseline = std::move(merged);
}

}  // namespace process

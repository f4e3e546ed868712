#include "process/continuity/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/variables.hpp"
#include "process/continuity/variable_notes.hpp"
#include "process/mpi_half/mpi_libraries.hpp"

namespace process {
namespace {

using base::Variables;

struct Environment {
  Variables baseline;
  std::map<std::string, std::optional<std::string>> changes;  // no value: unset
  std::set<std::string> texts;  // never freed, since the application may hold what getenv returned
  std::vector<char*> table;
};

// There is one, and it lives for ever, since `environ` points into it.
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
  environment.table.clear();
  for (const auto& [name, value] : merged) {
    const std::string& text = *environment.texts.insert(fmt::format("{}={}", name, value)).first;
    environment.table.push_back(const_cast<char*>(text.c_str()));
  }
  environment.table.push_back(nullptr);
  environ = environment.table.data();
  environment.baseline = std::move(merged);
}

}  // namespace process

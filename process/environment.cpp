#include "process/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "process/process.hpp"

namespace process {
namespace {

using Variables = std::map<std::string, std::string>;

struct Environment {
  Variables baseline;
  std::map<std::string, std::optional<std::string>> changes;  // no value: unset
  std::set<std::string> texts;  // never freed, since the application may hold what getenv returned
  std::vector<char*> table;
};

Environment& state() {
  static auto* const instance = new Environment;
  return *instance;
}

void add(Variables& variables, std::string_view entry) {
  const std::size_t equals = entry.find('=');
  if (equals != std::string_view::npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

Variables current_variables() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) add(variables, *entry);
  return variables;
}

}  // namespace

void take_environment_baseline() { state().baseline = current_variables(); }

void collect_environment_changes() {
  Environment& environment = state();
  Variables now = current_variables();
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
  Variables merged;
  for (const std::string& entry : launcher) add(merged, entry);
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

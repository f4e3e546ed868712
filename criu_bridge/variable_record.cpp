#include "criu_bridge/variable_record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "criu_bridge/fields.hpp"

namespace criu_bridge {
namespace {

constexpr std::size_t kLongestValueShown = 200;
// A shorter one could be any number.
constexpr std::size_t kShortestAllocationId = 4;

std::optional<std::string> value_in(const base::Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found != variables.end() ? std::optional(found->second) : std::nullopt;
}

// Also the items of a list such as PYTHONPATH, and the paths in a value such as "-Dx=/a -Dy=/b".
std::string with_paths_mapped(std::string_view value, const std::vector<base::PathMapping>& map) {
  if (std::string whole = base::map_path(map, value); whole != value && value.find(':') == value.npos)
    return whole;
  std::string mapped;
  while (true) {
    const std::size_t end = value.find_first_of(":,= ");
    const std::string_view item = value.substr(0, end);
    mapped += item.starts_with('/') ? base::map_path(map, item) : std::string(item);
    if (end == value.npos) return mapped;
    mapped += value[end];
    value.remove_prefix(end + 1);
  }
}

// To read RUN=run-$SLURM_JOB_ID is to read the job id. PBS's id goes on after its number, with the server.
std::string with_id_replaced(std::string value, std::string from, std::string to) {
  from = from.substr(0, from.find('.'));
  to = to.substr(0, to.find('.'));
  if (from.size() < kShortestAllocationId) return value;
  for (std::size_t at = 0; (at = value.find(from, at)) != value.npos; at += to.size())
    value.replace(at, from.size(), to);
  return value;
}

bool may_show(const std::string& stored) {
  return stored.size() <= kLongestValueShown &&
         std::ranges::none_of(stored, [](unsigned char letter) { return std::iscntrl(letter) != 0; });
}

}  // namespace

std::string encode(const VariableRecord& record) {
  Fields fields;
  fields.add("allocation", record.allocation)
      .add("program", record.program)
      .add("directory", record.directory);
  for (const auto& [name, value] : record.given) fields.add("given", name + '=' + value);
  for (const auto& [name, value] : record.earlier) fields.add("earlier", name + '=' + value);
  for (const std::string& name : record.read) fields.add("read", name);
  if (record.read_any) fields.add("read_any", 1);
  for (const std::string& word : record.arguments) fields.add("argument", word);
  for (const std::string& path : record.sources) fields.add("source", path);
  for (const std::string& word : record.child_words) fields.add("child", word);
  return fields.bytes();
}

VariableRecord decode_variable_record(std::string_view bytes) {
  if (bytes.empty()) return {};
  const Fields fields{std::string(bytes)};
  return {.allocation = fields.text("allocation"),
          .given = base::parse_variables(fields.all("given")),
          .earlier = base::parse_variables(fields.all("earlier")),
          .read = fields.all("read"),
          .read_any = fields.has("read_any"),
          .program = fields.text("program"),
          .directory = fields.text("directory"),
          .arguments = fields.all("argument"),
          .sources = fields.all("source"),
          .child_words = fields.all("child")};
}

VariableComparison::Value VariableComparison::stored(const std::string& name) const {
  const Value given = value_in(record.given, name);
  return given || std::ranges::count(record.read, name) != 0 ? given : value_in(record.earlier, name);
}

bool VariableComparison::differs(const std::string& name) const {
  const Value before = stored(name);
  const Value present = value_in(now, name);
  if (base::is_scratch_setting(name, before.value_or("")) &&
      base::is_scratch_setting(name, present.value_or("")))
    return false;
  if (!(before && present) && base::kind_of_variable(name) == base::VariableKind::Installation) return false;
  if (!present) return before && if_unset == IfUnset::Differs;
  if (!before) return true;
  if (base::is_digest(*before)) return *before != base::stored_value(name, *present);
  return std::ranges::none_of(
      std::array{*before, with_paths_mapped(*before, map)}, [&](const std::string& value) {
        return value == *present || value == resize.undo(value, *present) ||
               with_id_replaced(value, record.allocation, base::allocation_id(now)) == *present;
      });
}

std::string VariableComparison::among_read() const {
  for (const std::string& name : record.read) {
    if (differs(name)) return describe("read", name);
  }
  const std::vector<std::string> others = record.read_any ? differing_unread() : std::vector<std::string>();
  return others.empty() ? "" : describe("may have read", others.front());
}

std::vector<std::string> VariableComparison::differing_unread() const {
  std::set<std::string> names;
  for (const base::Variables* variables : {&record.given, &record.earlier, &now}) {
    for (const auto& [name, value] : *variables) {
      if (base::kind_of_variable(name) == base::VariableKind::Input && differs(name)) names.insert(name);
    }
  }
  return {names.begin(), names.end()};
}

std::string VariableComparison::describe(std::string_view verb, const std::string& name) const {
  const Value before = stored(name);
  const Value present = value_in(now, name);
  const bool hidden =
      (before && !may_show(*before)) || (present && !may_show(base::stored_value(name, *present)));
  if (hidden && before && present)
    return fmt::format("it {} {}, which has another value in this launch", verb, name);
  const auto shown = [&](const std::string& value) { return hidden ? name : name + '=' + value; };
  return fmt::format("it {} {}, and this launch {}", verb,
                     before ? shown(*before) : name + ", which was not set",
                     present ? "has " + shown(*present) : "does not set it");
}

}  // namespace criu_bridge

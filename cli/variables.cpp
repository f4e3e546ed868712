#include "cli/variables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <vector>

#include "base/variables.hpp"
#include "criu_bridge/fields.hpp"

namespace cli {
namespace {

using Value = std::optional<std::string>;  // none: unset

constexpr std::size_t kLongestValueShown = 200;
// A shorter one could be any number.
constexpr std::size_t kShortestAllocationId = 4;

Value value_in(const base::Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found != variables.end() ? Value(found->second) : std::nullopt;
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

class Comparison {
 public:
  Comparison(const criu_bridge::Fields& record, const base::Settings& settings, IfUnset if_unset)
      : map_(settings.path_map), if_unset_(if_unset), old_id_(record.text("allocation")) {}

  const base::Variables& now() const { return now_; }

  bool differs(const std::string& name, const Value& stored) const {
    const Value present = value_in(now_, name);
    if (!present) return stored && if_unset_ == IfUnset::Differs;
    if (!stored) return true;
    if (base::is_digest(*stored)) return *stored != base::stored_value(name, *present);
    const std::string mapped = with_paths_mapped(*stored, map_);
    return *present != *stored && *present != mapped &&
           *present != with_id_replaced(*stored, old_id_, base::allocation_id(now_)) &&
           *present != with_id_replaced(mapped, old_id_, base::allocation_id(now_));
  }

  std::string describe(std::string_view verb, const std::string& name, const Value& stored) const {
    const Value present = value_in(now_, name);
    const bool hidden =
        (stored && !may_show(*stored)) || (present && !may_show(base::stored_value(name, *present)));
    if (hidden && stored && present)
      return fmt::format("it {} {}, which has another value in this launch", verb, name);
    const auto shown = [&](const std::string& value) { return hidden ? name : name + '=' + value; };
    return fmt::format("it {} {}, and this launch {}", verb,
                       stored ? shown(*stored) : name + ", which was not set",
                       present ? "has " + shown(*present) : "does not set it");
  }

 private:
  static bool may_show(const std::string& stored) {
    return stored.size() <= kLongestValueShown &&
           std::ranges::none_of(stored, [](unsigned char letter) { return std::iscntrl(letter) != 0; });
  }

  const std::vector<base::PathMapping>& map_;
  IfUnset if_unset_;
  std::string old_id_;
  base::Variables now_ = base::present_variables();
};

}  // namespace

std::string variable_difference(std::string_view record, const base::Settings& settings, IfUnset if_unset) {
  const criu_bridge::Fields fields{std::string(record)};
  if (!fields.has("program")) return {};
  const Comparison comparison(fields, settings, if_unset);
  const base::Variables given = base::parse_variables(fields.all("given"));
  for (const std::string& name : fields.all("read")) {
    const Value stored = value_in(given, name);
    if (comparison.differs(name, stored)) return comparison.describe("read", name, stored);
  }
  return {};
}

}  // namespace cli

#include "shepherd/variables.hpp"

#include "base/launcher.hpp"
#include "shepherd/program_text.hpp"

namespace shepherd {

std::string variable_difference(std::string_view record, const base::Settings& settings, IfUnset if_unset,
                                base::Resize resize) {
  if (record.empty()) return {};
  const criu_bridge::VariableRecord saved = criu_bridge::decode_variable_record(record);
  const base::Variables now = base::present_variables();
  const criu_bridge::VariableComparison comparison{saved, now, settings.path_map, if_unset, resize};
  if (std::string change = comparison.among_read(); !change.empty()) return change;
  std::vector<std::string> others = comparison.differing_unread();
  // A rank on another host may not be given the user's variables at all. Rank 0 is, and has the same text.
  if (base::launch_place().rank != 0) {
    std::erase_if(
        others, [&](const std::string& name) { return !saved.given.contains(name) || !now.contains(name); });
  }
  if (others.empty()) return {};
  const ProgramText text(saved, settings.path_map);
  for (const std::string& name : others) {
    if (text.may_use(name)) return comparison.describe("uses", name);
  }
  return {};
}

}  // namespace shepherd

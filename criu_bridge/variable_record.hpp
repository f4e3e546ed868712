// What a rank has recorded about its environment, and how a later launch is compared with that.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/resize.hpp"
#include "base/settings.hpp"
#include "base/variables.hpp"

namespace criu_bridge {

struct VariableRecord {
  std::string allocation;
  // Without the surroundings, and as base::stored_value() gives them.
  base::Variables given;    // by the launch
  base::Variables earlier;  // by earlier launches only. A runtime's copy of the environment still has them
  std::vector<std::string> read;  // names
  bool read_any = false;          // it has read more names than could be noted

  // Where to look for the names that it uses without getenv.
  std::string program;
  std::string directory;
  std::vector<std::string> arguments;
  std::vector<std::string> sources;
  std::vector<std::string> child_words;
};

std::string encode(const VariableRecord& record);
VariableRecord decode_variable_record(std::string_view bytes);  // an empty one from no bytes

// The job's own command must give each variable again. `ckptpmpi restart` passes by the scripts that may
// have set them, so there a variable that is missing keeps its value.
enum class IfUnset { Differs, IsKept };

struct VariableComparison {
  const VariableRecord& record;
  const base::Variables& now;
  const std::vector<base::PathMapping>& map;
  IfUnset if_unset = IfUnset::Differs;
  base::Resize resize{};

  // Empty if each variable that was read is the same now. Otherwise a phrase such as "it read PARAM=1, and
  // this launch has PARAM=2".
  std::string among_read() const;

  // The other variables that differ, and would count if the program had used them.
  std::vector<std::string> differing_unread() const;
  std::string describe(std::string_view verb, const std::string& name) const;

 private:
  using Value = std::optional<std::string>;  // none: unset

  Value stored(const std::string& name) const;
  bool differs(const std::string& name) const;
};

}  // namespace criu_bridge

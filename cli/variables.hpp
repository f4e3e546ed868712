// Compares the variables that a program has read with those of this launch.
#pragma once

#include <string>
#include <string_view>

#include "base/settings.hpp"

namespace cli {

// The job's own command must give each variable again. `ckptpmpi restart` passes by the scripts that may
// have set them, so there a variable that is missing keeps its value.
enum class IfUnset { Differs, IsKept };

// `record` is from process::variables_record(). Empty if this process has the same job's environment.
// Otherwise a phrase such as "it read PARAM=1, and this launch has PARAM=2".
std::string variable_difference(std::string_view record, const base::Settings& settings,
                                IfUnset if_unset = IfUnset::Differs);

}  // namespace cli

// Compares the variables that a program has read with those of this launch.
#pragma once

#include <string>
#include <string_view>

#include "base/settings.hpp"
#include "criu_bridge/variable_record.hpp"

namespace shepherd {

using criu_bridge::IfUnset;

// `record` is from process::variables_record(). Empty if this process has the same job's environment.
// Otherwise a phrase such as "it read PARAM=1, and this launch has PARAM=2".
std::string variable_difference(std::string_view record, const base::Settings& settings,
                                IfUnset if_unset = IfUnset::Differs, base::Resize resize = {});

}  // namespace shepherd

// The conditions that a rank's descriptors, mappings and System V objects set for its restart.
#pragma once

#include "cli/conditions.hpp"

namespace cli {

void require_needs(const Resumption& resumption);

}  // namespace cli

// The conditions that a rank's descriptors, mappings and System V objects set for its restart.
#pragma once

#include "shepherd/conditions.hpp"

namespace shepherd {

void require_placement_of(const Resumption& resumption);  // only that part of the next
void require_needs(const Resumption& resumption);

}  // namespace shepherd

// What a rank's descriptors, mappings and System V objects need of the launch that resumes it.
#pragma once

#include "base/records.hpp"

namespace process::files {

struct Saved;

void record_needs(const Saved& saved, base::Records& records);

}  // namespace process::files

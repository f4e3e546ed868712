#pragma once

#include "files/files.hpp"

namespace runtime {

// Turns a freshly restored snapshot into a running rank of the new launch. If it cannot, it says why and ends
// the process.
void restart(const files::Capture& files) noexcept;

}  // namespace runtime

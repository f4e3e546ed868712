#pragma once

#include <string>

namespace base {

// "SIGTERM", or "signal 40" for one that has no name.
std::string signal_text(int signal);

}  // namespace base

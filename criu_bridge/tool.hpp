// The library's way to the ckptpmpi command.
#pragma once

#include <string>

namespace criu_bridge {

// The command that belongs to the library holding this code: bin/ckptpmpi beside its lib/. Ask at start-up,
// since the library's path may be relative; after a restart use Handover::tool. Throws base::Error.
std::string find_tool();

// Turns this process into the shepherd of its rank. Throws base::Error.
[[noreturn]] void exec_shepherd(const std::string& tool, const std::string& dir);

}  // namespace criu_bridge

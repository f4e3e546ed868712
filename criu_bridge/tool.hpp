// The library's way to the ckptpmpi command.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace criu_bridge {

// The command that belongs to the library holding this code: bin/ckptpmpi beside its lib/. Ask at start-up,
// since the library's path may be relative; after a restart use Handover::tool. Throws base::Error.
std::string find_tool();

// Turns this process into the shepherd of its rank, for `checkpoint` or, if that is 0, for the newest that is
// whole. Throws base::Error.
[[noreturn]] void exec_shepherd(const std::string& tool, const std::string& dir,
                                std::uint64_t checkpoint = 0);

// The first arguments of the two commands that only the library starts. Images hold the second.
inline constexpr const char* kShepherdCommand =
    "internal-shepherd";  // DIR ID, and LD_PRELOAD=... if it was set
inline constexpr const char* kWriterCommand = "internal-write-image";

// This process's environment without what would load this library, or a profiler, into the command.
std::vector<std::string> environment_for_tool();

}  // namespace criu_bridge

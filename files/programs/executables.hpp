// Tells whether a program's changes to files would pass through a preloaded library.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace files {

// As execvp does. If there is no such program, neither is there one at the result.
std::string find_in_path(const std::string& name, std::optional<std::string_view> directories);

// A clause that says why they would not; empty if they would, or if the program is known to change nothing.
std::string why_no_preload(const std::string& path);

}  // namespace files

// What a rank writes down at a checkpoint for the tools, which cannot look into its memory: what it had read,
// which files it needs, and so on. Each record is stored beside the rank's image under its name.
//
// A later release reads what an earlier one wrote, and an earlier one may not have written a record at all.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace base {

using Records = std::map<std::string, std::string, std::less<>>;

}  // namespace base

// CRIU's images of one snapshot, and fitting them to the launch that restores them.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>

namespace criu_bridge {

// By name: all but the pages, which are streamed.
using Images = std::map<std::string, std::string, std::less<>>;

inline bool is_pages(std::string_view name) { return name.starts_with("pages-"); }

// All throw base::Error for images that they cannot read.

// Gives the process this one's user, groups, capabilities, priority and limits, which belong to the new
// allocation. Limits that programs raise for themselves stay raised.
void adopt_surroundings(Images& images, int parent_death_signal);

// Maps the file `to` wherever the snapshot mapped the file `from`, and stops CRIU from comparing permissions.
void redirect_files(Images& images, const std::map<std::string, std::string>& to_by_from);

}  // namespace criu_bridge

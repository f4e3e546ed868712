// How much more memory this process and its neighbours may use.
#pragma once

#include <cstdint>
#include <string>

namespace process {

// The least that the host and any cgroup above the process have left, counting the page cache as free. `proc`
// and `cgroups` are where the two file systems are mounted.
std::uint64_t memory_room(const std::string& proc, const std::string& cgroups);

}  // namespace process

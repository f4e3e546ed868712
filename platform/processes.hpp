// What /proc says about this process and its relatives.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.hpp"
#include "base/words.hpp"
#include "platform/procfs.hpp"

namespace platform {

// The entries whose names are numbers, in rising order; none if the directory cannot be read.
std::vector<int> numbers_in(const std::string& directory);

// In rising order. Throws base::Error.
std::vector<int> open_descriptors();

int parent_process(int pid);  // 0 if there is none to be seen

// The files that the batch script, the launcher and this process print to.
std::set<base::FileId> printed_files();

// Those that wait() can see, dead or alive.
std::vector<int> child_processes();
std::string process_name(int pid);

}  // namespace platform

// What /proc says about this process and its relatives.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "process/files/paths.hpp"
#include "process/proc_files.hpp"

namespace process::files {

std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::uint64_t to_number(std::string_view text, int base = 10);  // 0 if it is none

// In rising order. Throws base::Error.
std::vector<int> open_descriptors();

int parent_process(int pid);  // 0 if there is none to be seen

// The files that the batch script, the launcher and this process print to.
std::set<FileId> printed_files();

// Those that wait() can see, dead or alive.
std::vector<int> child_processes();
std::string process_name(int pid);

}  // namespace process::files

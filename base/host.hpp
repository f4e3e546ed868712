// Facts about the host that this process runs on.
#pragma once

#include <string>

namespace base {

std::string host_name();

// Whether `path` is on a kind of file system that only this kernel can reach. False if that cannot be told.
bool is_on_local_file_system(const std::string& path);

}  // namespace base

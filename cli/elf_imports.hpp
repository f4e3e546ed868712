#pragma once

#include <string>
#include <vector>

namespace cli {

// The symbols that a 64-bit ELF program or library takes from others. Throws base::Error for any other file.
std::vector<std::string> read_imports(const std::string& path);

}  // namespace cli

#pragma once

#include <string>
#include <vector>

namespace shepherd {

struct Imports {
  std::vector<std::string> symbols;
  std::vector<std::string> libraries;
};

// What a 64-bit ELF program or library takes from others. Throws base::Error for any other file.
Imports read_imports(const std::string& path);

}  // namespace shepherd

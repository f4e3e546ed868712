// An ELF file on disk, which may be damaged or no ELF file at all. elf.hpp reads one that is loaded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace platform {

// `head` is the start of a file.
bool is_elf(std::string_view head);
bool is_elf(int fd);

enum class ProgramKind { Unknown, ThirtyTwoBit, Static, Go, Dynamic };
// Linkers put what this needs into the first 4 KiB.
ProgramKind kind_of_program(std::string_view head);

struct Imports {
  std::vector<std::string> symbols;
  std::vector<std::string> libraries;
};

// What a 64-bit ELF program or library takes from others. Throws base::Error for any other file.
Imports read_imports(const std::string& path);

}  // namespace platform

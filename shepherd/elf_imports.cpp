#include "shepherd/elf_imports.hpp"

#include <elf.h>
#include <fcntl.h>

#include <cstring>
#include <span>

#include "base/error.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

constexpr std::uint64_t kLargestTable = std::uint64_t{256} << 20;

template <class Entry>
std::vector<Entry> read_table(int fd, const std::string& path, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<Entry> table(bytes <= kLargestTable ? bytes / sizeof(Entry) : 0);
  if (bytes > kLargestTable || !store::read_at(fd, std::as_writable_bytes(std::span(table)), offset)) {
    base::fail(
        "{} is not a whole ELF program. For a script, name its interpreter or the library that calls MPI",
        path);
  }
  return table;
}

}  // namespace

Imports read_imports(const std::string& path) {
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) base::fail_errno("cannot open {}", path);
  const Elf64_Ehdr header = read_table<Elf64_Ehdr>(file.get(), path, 0, sizeof header).front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    base::fail(
        "{} is not a 64-bit ELF program. For a script, name its interpreter or the library that calls MPI",
        path);
  }
  const auto sections =
      read_table<Elf64_Shdr>(file.get(), path, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  if (sections.empty()) base::fail("{} has no section table, so its imports cannot be listed", path);
  Imports imports;
  for (const Elf64_Shdr& section : sections) {
    if ((section.sh_type != SHT_DYNSYM && section.sh_type != SHT_DYNAMIC) ||
        section.sh_link >= sections.size())
      continue;
    const Elf64_Shdr& strings = sections[section.sh_link];
    std::vector<char> names = read_table<char>(file.get(), path, strings.sh_offset, strings.sh_size);
    names.push_back('\0');
    const auto add = [&names](std::vector<std::string>& list, std::uint64_t name) {
      if (name != 0 && name < names.size()) list.emplace_back(&names[name]);
    };
    if (section.sh_type == SHT_DYNSYM) {
      for (const auto& symbol : read_table<Elf64_Sym>(file.get(), path, section.sh_offset, section.sh_size)) {
        if (symbol.st_shndx == SHN_UNDEF) add(imports.symbols, symbol.st_name);
      }
    } else {
      for (const auto& entry : read_table<Elf64_Dyn>(file.get(), path, section.sh_offset, section.sh_size)) {
        if (entry.d_tag == DT_NEEDED) add(imports.libraries, entry.d_un.d_val);
      }
    }
  }
  return imports;
}

}  // namespace shepherd

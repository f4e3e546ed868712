#include "platform/elf_file.hpp"

#include <elf.h>
#include <fcntl.h>

#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"

namespace platform {
namespace {

constexpr std::uint64_t kLargestTable = std::uint64_t{256} << 20;

template <class Entry>
std::vector<Entry> read_table(int fd, const std::string& path, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<Entry> table(bytes <= kLargestTable ? bytes / sizeof(Entry) : 0);
  const std::size_t size = table.size() * sizeof(Entry);
  if (bytes > kLargestTable || ::lseek(fd, static_cast<off_t>(offset), SEEK_SET) < 0 ||
      base::read_full(fd, table.data(), size) != static_cast<ssize_t>(size)) {
    base::fail(
        "{} is not a whole ELF program. For a script, name its interpreter or the library that calls MPI",
        path);
  }
  return table;
}

template <class Entry>
Entry entry_at(std::string_view bytes, std::size_t offset) {
  Entry entry;
  std::memcpy(&entry, bytes.data() + offset, sizeof entry);
  return entry;
}

}  // namespace

bool is_elf(std::string_view head) { return head.starts_with(ELFMAG); }

bool is_elf(int fd) {
  std::array<char, SELFMAG> magic{};
  return ::pread(fd, magic.data(), magic.size(), 0) == SELFMAG && is_elf({magic.data(), magic.size()});
}

ProgramKind kind_of_program(std::string_view head) {
  if (!is_elf(head) || head.size() < sizeof(Elf64_Ehdr)) return ProgramKind::Unknown;
  const auto header = entry_at<Elf64_Ehdr>(head, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return ProgramKind::ThirtyTwoBit;
  if (header.e_phoff > head.size() || header.e_phnum * sizeof(Elf64_Phdr) > head.size() - header.e_phoff)
    return ProgramKind::Unknown;
  bool has_loader = false;
  for (std::size_t index = 0; index < header.e_phnum; ++index)
    has_loader |= entry_at<Elf64_Phdr>(head, header.e_phoff + index * sizeof(Elf64_Phdr)).p_type == PT_INTERP;
  if (!has_loader) return ProgramKind::Static;
  // The type and the name of the note that holds Go's build id.
  constexpr std::string_view kGoNote("\4\0\0\0Go\0\0", 8);
  return head.find(kGoNote) != std::string_view::npos ? ProgramKind::Go : ProgramKind::Dynamic;
}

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

}  // namespace platform

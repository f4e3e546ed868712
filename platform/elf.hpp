// A loaded ELF object, read from memory. Valid for as long as the object stays loaded.
#pragma once

#include <link.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/range.hpp"

namespace platform {

using Segment = ElfW(Phdr);
using Symbol = ElfW(Sym);
using RelocationEntry = ElfW(Rela);

// Hashed once, to be looked for in many libraries.
struct SymbolName {
  SymbolName(const char* name);
  const char* text;
  std::uint32_t hash = 5381;
};

class Library {
 public:
  explicit Library(const dl_phdr_info& info);
  // Knows its symbols, and no segments.
  explicit Library(const link_map& map);

  // The same for as long as the library stays loaded, and equal to l_ld in its link map.
  const void* id() const { return dynamic_; }
  std::uintptr_t base() const { return base_; }
  const char* path() const { return path_; }
  std::string_view name() const { return name_; }  // as others ask for it
  bool is_executable() const { return *path_ == '\0'; }

  std::span<const Segment> segments() const { return segments_; }
  const Segment* segment(std::uint32_t type) const;
  base::Range range_of(const Segment& segment) const;
  base::Range code() const;
  base::Range read_only_after_loading() const;
  bool contains(const void* address) const;
  std::size_t thread_local_module() const { return thread_local_module_; }

  ElfW(Dyn) * entry(long tag) const;
  std::size_t value(long tag) const;  // 0 if there is no such entry
  template <class T>
  T* address(long tag) const {
    // The loader makes some entries absolute, and leaves others relative.
    const std::uintptr_t found = value(tag);
    return reinterpret_cast<T*>(found == 0 || found >= base_ ? found : found + base_);
  }

  std::vector<std::string_view> needed() const;
  std::span<const RelocationEntry> data_relocations() const;
  // These, and those for calls.
  std::array<std::span<const RelocationEntry>, 2> relocations() const;
  const Symbol& symbol_of(const RelocationEntry& relocation) const;
  const char* name_of(const Symbol& symbol) const { return strings_ + symbol.st_name; }
  const char* version_needed(const Symbol& symbol) const;  // null if any will do
  std::span<const Symbol> symbols() const;
  // The current version is the one that a program gets when it is linked today.
  enum class Version { Any, Current };
  const Symbol* definition(const SymbolName& name, Version version = Version::Any) const;
  std::uintptr_t address_of(const SymbolName& defined) const { return base_ + definition(defined)->st_value; }
  // The symbols that it takes from other libraries.
  std::vector<const char*> imports() const;

  // Also where the loader has made the page read-only.
  void write_word(void* where, std::uintptr_t word) const;

 private:
  void read_dynamic_section();
  bool is_definition(std::uint32_t index, const char* name, Version version) const;

  std::uintptr_t base_;
  const char* path_;
  std::string_view name_;
  std::span<const Segment> segments_;
  std::size_t thread_local_module_ = 0;
  ElfW(Dyn) * dynamic_ = nullptr;
  const char* strings_ = nullptr;
  const Symbol* symbols_ = nullptr;
  const std::uint32_t* gnu_hash_ = nullptr;
  const std::uint32_t* classic_hash_ = nullptr;
};

// In the order of loading, the executable first.
std::vector<Library> loaded_libraries();
std::optional<Library> library_at(const void* address);
bool is_among(std::span<const Library> libraries, const void* id);
const Library* first_definer(std::span<const Library> libraries, const SymbolName& name);
// The code of the library at `address`; empty if none is there.
base::Range code_around(const void* address);

}  // namespace platform

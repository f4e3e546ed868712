#include "platform/elf.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "platform/arch.hpp"

namespace platform {
namespace {

template <class T>
const T* at_offset(const void* start, std::size_t offset) {
  return reinterpret_cast<const T*>(static_cast<const char*>(start) + offset);
}

std::uint32_t classic_hash(std::string_view name) {
  std::uint32_t hash = 0;
  for (const char letter : name) {
    hash = (hash << 4) + static_cast<unsigned char>(letter);
    hash ^= (hash >> 24) & 0xf0;
  }
  return hash & 0x0fffffff;
}

bool covers(std::uintptr_t base, std::span<const Segment> segments, const void* address) {
  return std::ranges::any_of(segments, [&](const Segment& segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<std::uintptr_t>(address) - base - segment.p_vaddr < segment.p_memsz;
  });
}

}  // namespace

SymbolName::SymbolName(const char* name) : text(name) {
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
}

Library::Library(const dl_phdr_info& info)
    : base_(info.dlpi_addr),
      path_(info.dlpi_name),
      segments_(info.dlpi_phdr, info.dlpi_phnum),
      thread_local_module_(info.dlpi_tls_modid) {
  if (const Segment* dynamic = segment(PT_DYNAMIC))
    dynamic_ = reinterpret_cast<ElfW(Dyn)*>(base_ + dynamic->p_vaddr);
  read_dynamic_section();
}

Library::Library(const link_map& map) : base_(map.l_addr), path_(map.l_name), dynamic_(map.l_ld) {
  read_dynamic_section();
}

void Library::read_dynamic_section() {
  strings_ = address<const char>(DT_STRTAB);
  symbols_ = address<const Symbol>(DT_SYMTAB);
  gnu_hash_ = address<const std::uint32_t>(DT_GNU_HASH);
  if (gnu_hash_ == nullptr) classic_hash_ = address<const std::uint32_t>(DT_HASH);
  const std::string_view path = path_;
  name_ = entry(DT_SONAME) != nullptr ? strings_ + value(DT_SONAME) : path.substr(path.rfind('/') + 1);
}

const Segment* Library::segment(std::uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Segment::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

base::Range Library::range_of(const Segment& segment) const {
  return {base_ + segment.p_vaddr, base_ + segment.p_vaddr + segment.p_memsz};
}

base::Range Library::code() const {
  base::Range all;
  for (const Segment& segment : segments_) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    all = {all.start == 0 ? range_of(segment).start : all.start, range_of(segment).end};
  }
  return all;
}

base::Range Library::read_only_after_loading() const {
  const Segment* relro = segment(PT_GNU_RELRO);
  return relro != nullptr ? range_of(*relro) : base::Range{};
}

bool Library::contains(const void* address) const { return covers(base_, segments_, address); }

ElfW(Dyn) * Library::entry(long tag) const {
  for (auto* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry;
  }
  return nullptr;
}

std::size_t Library::value(long tag) const {
  const auto* found = entry(tag);
  return found != nullptr ? found->d_un.d_val : 0;
}

std::vector<std::string_view> Library::needed() const {
  std::vector<std::string_view> names;
  for (const auto* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    const std::string_view name = strings_ + entry->d_un.d_val;
    names.push_back(name.substr(name.rfind('/') + 1));
  }
  return names;
}

std::span<const RelocationEntry> Library::data_relocations() const {
  return {address<const RelocationEntry>(DT_RELA), value(DT_RELASZ) / sizeof(RelocationEntry)};
}

std::array<std::span<const RelocationEntry>, 2> Library::relocations() const {
  const std::span calls(address<const RelocationEntry>(DT_JMPREL),
                        value(DT_PLTRELSZ) / sizeof(RelocationEntry));
  return {data_relocations(), calls};
}

const Symbol& Library::symbol_of(const RelocationEntry& relocation) const {
  return symbols_[ELF64_R_SYM(relocation.r_info)];
}

const char* Library::version_needed(const Symbol& symbol) const {
  const auto* versions = address<const ElfW(Versym)>(DT_VERSYM);
  if (versions == nullptr) return nullptr;
  const unsigned wanted = versions[&symbol - symbols_] & 0x7fff;
  const auto* file = address<const ElfW(Verneed)>(DT_VERNEED);
  for (std::size_t files = value(DT_VERNEEDNUM); files > 0; --files) {
    const auto* version = at_offset<ElfW(Vernaux)>(file, file->vn_aux);
    for (unsigned left = file->vn_cnt; left > 0; --left) {
      if (version->vna_other == wanted) return strings_ + version->vna_name;
      version = at_offset<ElfW(Vernaux)>(version, version->vna_next);
    }
    file = at_offset<ElfW(Verneed)>(file, file->vn_next);
  }
  return nullptr;
}

bool Library::is_definition(std::uint32_t index, const char* name, Version version) const {
  constexpr unsigned kSuperseded = 0x8000;
  if (symbols_[index].st_shndx == SHN_UNDEF) return false;
  // A sanitizer that is starting comes here through an interposer, and its strcmp does not work yet.
  for (const char* own = name_of(symbols_[index]); *own != '\0' || *name != '\0'; ++own, ++name) {
    if (*own != *name) return false;
  }
  const auto* versions = version == Version::Current ? address<const ElfW(Versym)>(DT_VERSYM) : nullptr;
  return versions == nullptr || (versions[index] & kSuperseded) == 0;
}

// Only the hash tables tell how many there are.
std::span<const Symbol> Library::symbols() const {
  if (gnu_hash_ == nullptr || gnu_hash_[0] == 0)
    return {symbols_, classic_hash_ != nullptr ? classic_hash_[1] : 0};
  const std::span buckets(gnu_hash_ + 4 + std::size_t{2} * gnu_hash_[2], gnu_hash_[0]);
  std::uint32_t last = std::ranges::max(buckets);
  if (last == 0) return {symbols_, gnu_hash_[1]};
  while ((buckets.data()[buckets.size() + last - gnu_hash_[1]] & 1) == 0) ++last;
  return {symbols_, last + 1};
}

const Symbol* Library::definition(const SymbolName& name, Version version) const {
  if (gnu_hash_ != nullptr && gnu_hash_[0] != 0) {
    const std::uint32_t bucket_count = gnu_hash_[0];
    const std::uint32_t first_hashed = gnu_hash_[1];
    const std::uint32_t filter_words = gnu_hash_[2];
    const auto* filter = reinterpret_cast<const std::uint64_t*>(gnu_hash_ + 4);
    const std::uint64_t word = filter[(name.hash / 64) & (filter_words - 1)];
    if (((word >> (name.hash % 64)) & (word >> ((name.hash >> gnu_hash_[3]) % 64)) & 1) == 0) return nullptr;
    const auto* buckets = reinterpret_cast<const std::uint32_t*>(filter + filter_words);
    for (std::uint32_t index = buckets[name.hash % bucket_count]; index != 0; ++index) {
      const std::uint32_t link = buckets[bucket_count + index - first_hashed];
      if ((link | 1) == (name.hash | 1) && is_definition(index, name.text, version)) return &symbols_[index];
      if ((link & 1) != 0) break;
    }
  } else if (classic_hash_ != nullptr && classic_hash_[0] != 0) {
    const std::uint32_t* buckets = classic_hash_ + 2;
    const std::uint32_t* chain = buckets + classic_hash_[0];
    for (auto index = buckets[classic_hash(name.text) % classic_hash_[0]]; index != 0; index = chain[index]) {
      if (is_definition(index, name.text, version)) return &symbols_[index];
    }
  }
  return nullptr;
}

std::vector<const char*> Library::imports() const {
  std::vector<const char*> names;
  for (const auto table : relocations()) {
    for (const RelocationEntry& relocation : table) {
      if (ELF64_R_SYM(relocation.r_info) == 0) continue;
      const Symbol& symbol = symbol_of(relocation);
      if (symbol.st_shndx != SHN_UNDEF &&
          arch::relocation_kind(ELF64_R_TYPE(relocation.r_info)) != arch::Relocation::Copy) {
        continue;
      }
      if (names.empty() || names.back() != name_of(symbol)) names.push_back(name_of(symbol));
    }
  }
  return names;
}

void Library::write_word(void* where, std::uintptr_t word) const {
  const base::Range relro = read_only_after_loading();
  const std::uintptr_t page = arch::page_down(reinterpret_cast<std::uintptr_t>(where));
  const bool read_only = base::Range{arch::page_down(relro.start), arch::page_down(relro.end)}.contains(page);
  if (read_only && arch::system_call(SYS_mprotect, page, arch::kPageSize, PROT_READ | PROT_WRITE) != 0)
    return;
  *static_cast<std::uintptr_t*>(where) = word;
  if (read_only) arch::system_call(SYS_mprotect, page, arch::kPageSize, PROT_READ);
}

std::vector<Library> loaded_libraries() {
  std::vector<Library> libraries;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* list) {
        static_cast<std::vector<Library>*>(list)->emplace_back(*info);
        return 0;
      },
      &libraries);
  return libraries;
}

std::optional<Library> library_at(const void* address) {
  struct Search {
    const void* address;
    std::optional<Library> found;
  } search{address, std::nullopt};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* state) {
        auto& search = *static_cast<Search*>(state);
        if (!covers(info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}, search.address)) return 0;
        search.found.emplace(*info);
        return 1;
      },
      &search);
  return search.found;
}

bool is_among(std::span<const Library> libraries, const void* id) {
  return std::ranges::find(libraries, id, &Library::id) != libraries.end();
}

const Library* first_definer(std::span<const Library> libraries, const SymbolName& name) {
  const auto found = std::ranges::find_if(
      libraries, [&name](const Library& library) { return library.definition(name) != nullptr; });
  return found == libraries.end() ? nullptr : &*found;
}

base::Range code_around(const void* address) {
  const std::optional<Library> library = library_at(address);
  return library ? library->code() : base::Range{};
}

}  // namespace platform

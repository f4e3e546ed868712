#include "platform/glibc/symbols.hpp"

#include <dlfcn.h>
#include <link.h>

#include "platform/glibc/loader.hpp"
#include "platform/glibc/stand_ins.hpp"
#include "platform/next.hpp"

namespace platform::glibc {
namespace {

// The loader lists the libraries that a program starts with in the order in which it searches them.
void* find_from(const link_map* first, const SymbolName& name, bool (*counts)(const Library&)) {
  for (const link_map* map = first; map != nullptr; map = map->l_next) {
    const Library library(*map);
    const Symbol* const symbol = library.definition(name, Library::Version::Current);
    if (symbol == nullptr || !counts(library)) continue;
    auto* const address = reinterpret_cast<void*>(library.base() + symbol->st_value);
    const bool is_chooser = ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
    return is_chooser ? reinterpret_cast<void* (*)()>(address)() : address;
  }
  return nullptr;
}

const link_map* map_after_ours() {
  const link_map* map = _r_debug.r_map;
  while (map != nullptr && map->l_ld != _DYNAMIC) map = map->l_next;
  return map != nullptr ? map->l_next : nullptr;
}

bool is_searched(const Library& library) { return !library.name().starts_with("linux-vdso"); }

}  // namespace

void* find_next(const char* name) noexcept {
  void* const own = find_own(name);
  if (void* const replacement = own == nullptr ? stand_in_for(name) : nullptr) return replacement;
  void* const next = find_from(map_after_ours(), name, is_searched);
  return next != nullptr ? next : own;
}

void* find_own(const char* name) noexcept { return find_from(_r_debug.r_map, name, is_part); }

bool has_expected_versions() {
  // realpath has a superseded version, whose rules differ.
  void* const libc = next_dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (libc == nullptr) return false;
  const bool agree = find_own("realpath") == ::dlvsym(libc, "realpath", "GLIBC_2.3") &&
                     find_own("munmap") == ::dlvsym(libc, "munmap", CKPT_OLDEST_GLIBC);
  next_dlclose(libc);
  return agree;
}

}  // namespace platform::glibc

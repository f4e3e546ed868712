#include "process/guest.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.hpp"
#include "process/arch.hpp"
#include "process/guarded.hpp"
#include "process/ownership.hpp"

namespace process {
namespace {

// The guest and all that it needs.
struct Guest : std::vector<Library> {};

void bind(const Library& library, std::span<const Library> guest) {
  for (const auto table : library.relocations()) {
    for (const RelocationEntry& relocation : table) {
      const arch::Relocation kind = arch::relocation_kind(ELF64_R_TYPE(relocation.r_info));
      if (kind != arch::Relocation::Binding && kind != arch::Relocation::Absolute) continue;
      const char* const name = library.name_of(library.symbol_of(relocation));
      if (!std::string_view(name).starts_with("MPI") && !std::string_view(name).starts_with("PMPI")) continue;
      const Library* const definer = first_definer(guest, name);
      if (definer == nullptr || ELF64_ST_TYPE(definer->definition(name)->st_info) == STT_TLS) continue;
      library.write_word(reinterpret_cast<void*>(library.base() + relocation.r_offset),
                         definer->base() + definer->definition(name)->st_value + relocation.r_addend);
    }
  }
}

}  // namespace

// Globally, since some plugins of Open MPI take its symbols without naming its library.
void* open_guest(const char* path) {
  dismiss_guest();
  void* const handle = ::dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (handle == nullptr) base::fail("cannot load the other MPI: {}", ::dlerror());
  const std::vector<Library> all = loaded_libraries();
  const auto opened = std::ranges::find(all, static_cast<link_map*>(handle)->l_ld, &Library::id);
  const std::vector<Library> guest = with_dependencies(all, *opened);
  Guarded<Guest>()->assign(guest.begin(), guest.end());
  bind_to_guest(guest);
  return handle;
}

void dismiss_guest() { Guarded<Guest>()->clear(); }

void bind_to_guest(std::span<const Library> brought) {
  const Guest guest = *Guarded<Guest>();
  if (guest.empty()) return;
  for (const Library& library : brought) bind(library, guest);
}

}  // namespace process

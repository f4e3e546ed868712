#include "process/mpi_half/rebind.hpp"

#include "platform/arch.hpp"

namespace process {

void rebind(const platform::Library& library,
            const std::function<std::uintptr_t(const platform::Symbol& symbol)>& choose) {
  for (const auto table : library.relocations()) {
    for (const platform::RelocationEntry& relocation : table) {
      if (ELF64_R_SYM(relocation.r_info) == 0) continue;
      const arch::Relocation kind = arch::relocation_kind(ELF64_R_TYPE(relocation.r_info));
      if (kind != arch::Relocation::Binding && kind != arch::Relocation::Absolute) continue;
      const platform::Symbol& symbol = library.symbol_of(relocation);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS) continue;
      if (const std::uintptr_t address = choose(symbol)) {
        library.write_word(reinterpret_cast<void*>(library.base() + relocation.r_offset),
                           address + relocation.r_addend);
      }
    }
  }
}

void rebind(const platform::Library& library, std::span<const platform::Library> definers,
            bool (*wanted)(const platform::Symbol& symbol, std::string_view name)) {
  rebind(library, [&](const platform::Symbol& symbol) {
    const char* const name = library.name_of(symbol);
    const platform::Library* const definer =
        wanted(symbol, name) ? platform::first_definer(definers, name) : nullptr;
    return definer != nullptr ? definer->address_of(name) : 0;
  });
}

}  // namespace process

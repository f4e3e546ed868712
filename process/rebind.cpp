#include "process/rebind.hpp"

#include "process/arch.hpp"

namespace process {

void rebind(const Library& library, std::span<const Library> definers,
            bool (*wanted)(const Symbol& symbol, std::string_view name)) {
  for (const auto table : library.relocations()) {
    for (const RelocationEntry& relocation : table) {
      const arch::Relocation kind = arch::relocation_kind(ELF64_R_TYPE(relocation.r_info));
      if (kind != arch::Relocation::Binding && kind != arch::Relocation::Absolute) continue;
      const Symbol& symbol = library.symbol_of(relocation);
      const char* const name = library.name_of(symbol);
      const Library* const definer = wanted(symbol, name) ? first_definer(definers, name) : nullptr;
      if (definer == nullptr || ELF64_ST_TYPE(definer->definition(name)->st_info) == STT_TLS) continue;
      library.write_word(reinterpret_cast<void*>(library.base() + relocation.r_offset),
                         definer->base() + definer->definition(name)->st_value + relocation.r_addend);
    }
  }
}

}  // namespace process

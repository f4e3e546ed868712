#include "process/mpi_half/unknown_functions.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "base/log.hpp"
#include "platform/arch.hpp"
#include "process/mpi_half/ownership.hpp"
#include "process/mpi_half/rebind.hpp"
#include "process/threads/guarded.hpp"

namespace process {
namespace {

constexpr std::size_t kMostUnknown = 256;  // the last stands for all further ones

struct Unknown {
  std::optional<platform::Library> mpi;
  std::vector<std::string> names;
};

[[noreturn]] void refuse_unknown(std::size_t index) {
  const Unknown unknown = *Guarded<Unknown>();
  base::error(
      "the program has called {}, which this ckptpmpi does not know. Use the newest archive, or build it "
      "with the "
      "mpi.h of {}",
      index + 1 < kMostUnknown ? unknown.names.at(index) : "a function of MPI's", unknown.mpi.value().path());
  ::_exit(EXIT_FAILURE);
}

template <std::size_t Index>
void refuse_number() {
  refuse_unknown(Index);
}

template <std::size_t... Index>
constexpr auto make_refusals(std::index_sequence<Index...>) {
  return std::array<void (*)(), sizeof...(Index)>{&refuse_number<Index>...};
}

std::uintptr_t refusal_for(const std::string& name) {
  static constexpr auto kRefusals = make_refusals(std::make_index_sequence<kMostUnknown>());
  const Guarded<Unknown> unknown;
  const auto index =
      static_cast<std::size_t>(std::ranges::find(unknown->names, name) - unknown->names.begin());
  if (index == unknown->names.size()) unknown->names.push_back(name);
  return reinterpret_cast<std::uintptr_t>(kRefusals[std::min(index, kMostUnknown - 1)]);
}

// Those in capitals are Fortran's, or predefined callbacks.
bool is_c_function(std::string_view name) {
  if (name.starts_with('P')) name.remove_prefix(1);
  return (name.starts_with("MPI_") || name.starts_with("MPIX_")) && std::ranges::any_of(name, ::islower);
}

bool is_function_of(const platform::Library& library, const std::string& name) {
  const platform::Symbol* const symbol = library.definition(name.c_str());
  return symbol != nullptr && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

// 0 if the loader's choice stands.
std::uintptr_t stand_in_for(const std::string& name, const platform::Library& mpi,
                            const platform::Library& own) {
  // Only what a profiler may replace takes handles.
  const std::string profiled = name.starts_with('P') ? name : 'P' + name;
  if (!is_c_function(name) || own.definition(name.c_str()) != nullptr || !is_function_of(mpi, profiled))
    return 0;
  // An extension that has become standard keeps its form.
  if (const std::size_t mark = name.find("MPIX_"); mark != std::string::npos && name.ends_with("_init")) {
    const std::string standard = std::string(name).erase(mark + 3, 1);
    if (own.definition(standard.c_str()) != nullptr) return own.address_of(standard.c_str());
  }
  return refusal_for(name);
}

}  // namespace

void guard_unknown_functions(const platform::Library& mpi, std::span<const platform::Library> all) {
  Guarded<Unknown>()->mpi = mpi;
  guard_later_libraries(all, all);
}

void guard_later_libraries(std::span<const platform::Library> all, std::span<const platform::Library> fresh) {
  const std::optional<platform::Library> mpi = Guarded<Unknown>()->mpi;
  if (!mpi) return;
  const platform::Library& own = *std::ranges::find_if(all, is_own_library);
  const std::vector<platform::Library> parts = with_dependencies(all, *mpi);
  for (const platform::Library& library : fresh) {
    if (is_own_library(library) || platform::is_among(parts, library.id())) continue;
    rebind(library, [&](const platform::Symbol& symbol) -> std::uintptr_t {
      const std::string_view name = library.name_of(symbol);
      return symbol.st_shndx == SHN_UNDEF && is_c_function(name) ? stand_in_for(std::string(name), *mpi, own)
                                                                 : 0;
    });
  }
}

void show_our_functions(const platform::Library& mpi, const platform::Library& own) {
  const std::span<const platform::Symbol> symbols = mpi.symbols();
  const auto start = reinterpret_cast<std::uintptr_t>(symbols.data());
  const auto holder = std::ranges::find_if(mpi.segments(), [&](const platform::Segment& segment) {
    return segment.p_type == PT_LOAD && mpi.range_of(segment).contains(start);
  });
  const int before = PROT_READ | ((holder->p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                     ((holder->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  const base::Range pages{arch::page_down(start), arch::page_up(start + symbols.size_bytes())};
  if (arch::system_call(SYS_mprotect, pages.start, pages.size(), before | PROT_WRITE) != 0) return;
  for (const platform::Symbol& symbol : symbols) {
    const std::string name = mpi.name_of(symbol);
    if (symbol.st_shndx != SHN_UNDEF && name.starts_with("MPI") && is_c_function(name) &&
        is_function_of(own, name) && is_function_of(mpi, 'P' + name))
      const_cast<platform::Symbol&>(symbol).st_value = own.address_of(name.c_str()) - mpi.base();
  }
  arch::system_call(SYS_mprotect, pages.start, pages.size(), before);
}

}  // namespace process

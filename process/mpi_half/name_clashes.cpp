#include "process/mpi_half/name_clashes.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <string>

#include "platform/glibc/loader.hpp"
#include "process/mpi_half/ownership.hpp"
#include "process/mpi_half/rebind.hpp"

namespace process {
namespace {

// "mpi_wait_" for each of its Fortran spellings; otherwise empty.
std::string usual_fortran_name(std::string_view name) {
  const bool is_upper = name.starts_with("MPI_") && std::ranges::none_of(name, ::islower);
  if (!is_upper && (!name.starts_with("mpi_") || name.ends_with("_f08_"))) return "";
  std::string usual(name.substr(0, name.find_last_not_of('_') + 1));
  std::ranges::transform(usual, usual.begin(), ::tolower);
  return usual + '_';
}

// An interposer passes calls on, and an allocator stands in for libc as a whole.
bool may_stand_in_for_libc(const platform::Library& library) {
  return library.definition("malloc") != nullptr || library.name().starts_with("libm.so") ||
         std::ranges::any_of(library.imports(), [](std::string_view name) {
           return name == "dlsym" || name == "dlvsym" || name == "syscall";
         });
}

class Clashes {
 public:
  Clashes(std::span<const platform::Library> all, std::span<const platform::Library> scope)
      : own_(*std::ranges::find_if(all, is_own_library)), ahead_(all.data(), &own_), scope_(scope) {}

  // 0 if the loader's choice stands.
  std::uintptr_t choose(const platform::Library& user, const platform::Symbol& symbol) const {
    const char* const name = user.name_of(symbol);
    if (std::string_view(name).starts_with("_Z")) return 0;
    if (const std::string usual = usual_fortran_name(name); !usual.empty()) return for_fortran(name, usual);
    if (is_reserved_for_mpi(name) || own_.definition(name) == nullptr) return 0;
    if (const platform::Library* ahead = platform::first_definer(ahead_, name))
      return symbol.st_shndx == SHN_UNDEF && maps_behind_our_back(*ahead, name) ? own_.address_of(name) : 0;
    const char* const version = user.version_needed(symbol);
    if (version != nullptr && platform::glibc::is_own_version(version)) return 0;
    const std::optional<platform::Library> other = definer_without_us(name);
    if (!other) return 0;
    const bool is_ours_to_hide = ELF64_ST_TYPE(other->definition(name)->st_info) != STT_OBJECT &&
                                 !std::string_view(name).starts_with("ckpt_") &&
                                 may_stand_in_for_libc(*other);
    return is_ours_to_hide ? 0 : other->address_of(name);
  }

 private:
  // tcmalloc's mmap goes straight to the kernel, and we must know the program's shared mappings.
  static bool maps_behind_our_back(const platform::Library& ahead, std::string_view name) {
    return (name == "mmap" || name == "mmap64" || name == "mremap") &&
           ahead.definition("tc_malloc") != nullptr;
  }

  // Only an MPI has the profiling names.
  std::uintptr_t for_fortran(const char* name, const std::string& usual) const {
    if (own_.definition(usual.c_str()) == nullptr || platform::first_definer(ahead_, name) != nullptr)
      return 0;
    const std::optional<platform::Library> other = definer_without_us(name);
    const bool is_programs = other && other->definition(('p' + usual).c_str()) == nullptr;
    return is_programs ? other->address_of(name) : own_.address_of(usual.c_str());
  }

  // The global scope comes first, and then that of the libraries which were opened together.
  std::optional<platform::Library> definer_without_us(const char* name) const {
    if (const void* const global = ::dlsym(RTLD_NEXT, name)) {
      const std::optional<platform::Library> definer = platform::library_at(global);
      return definer && definer->definition(name) != nullptr ? definer : std::nullopt;
    }
    ::dlerror();
    const auto local = std::ranges::find_if(scope_, [name](const platform::Library& library) {
      return !is_own_library(library) && library.definition(name) != nullptr;
    });
    return local != scope_.end() ? std::optional(*local) : std::nullopt;
  }

  const platform::Library& own_;
  std::span<const platform::Library> ahead_;
  std::span<const platform::Library> scope_;
};

}  // namespace

void settle_name_clashes(std::span<const platform::Library> all, std::span<const platform::Library> fresh,
                         std::span<const platform::Library> scope) {
  const Clashes clashes(all, scope);
  for (const platform::Library& library : fresh) {
    if (!is_own_library(library))
      rebind(library, [&](const platform::Symbol& symbol) { return clashes.choose(library, symbol); });
  }
}

}  // namespace process

#include "binding/binding.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "backend/family/families.hpp"
#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "binding/entries.hpp"
#include "binding/runtime.hpp"
#include "platform/glibc/loader.hpp"
#include "platform/next.hpp"
#include "process/mpi_half/mpi_libraries.hpp"
#include "process/mpi_half/ownership.hpp"
#include "process/mpi_half/rebind.hpp"
#include "process/mpi_half/unknown_functions.hpp"
#include "process/threads/thread_state.hpp"

// Interposer state. MPICH's bindings set these once, and compare with them before and after a call. Defined
// here, they outlive the reset of MPI's own data at a restart.
extern "C" {
__attribute__((visibility("default"))) int* MPI_F_STATUS_IGNORE = nullptr;
__attribute__((visibility("default"))) int* MPI_F_STATUSES_IGNORE = nullptr;
}

namespace binding {
namespace {

using platform::Library;

// Interposer state.
constinit std::atomic<Layer*> bound{nullptr};
constinit std::mutex binding_mutex;

const family::Facts* family_of(const Library& library) {
  for (const family::Facts* facts : family::kAll) {
    if (family::is_standard(*facts) && facts->sonames.matches(library.name())) return facts;
  }
  for (const family::Facts* facts : family::kAll) {
    if (!family::is_standard(*facts) && library.definition(facts->mark) != nullptr) return facts;
  }
  return nullptr;
}

// The one that the loader would have chosen: the global scope comes first.
std::optional<Library> find_mpi(std::span<const Library> all) {
  if (const void* const global = ::dlsym(RTLD_NEXT, "PMPI_Init")) return platform::library_at(global);
  ::dlerror();
  const auto found = std::ranges::find_if(all, [](const Library& library) {
    return !process::is_own_library(library) && library.definition("PMPI_Init") != nullptr;
  });
  return found != all.end() ? std::optional(*found) : std::nullopt;
}

// Null if there is none but ours.
void* next_definition(std::span<const Library> all, const char* name) {
  if (void* const global = ::dlsym(RTLD_NEXT, name)) return global;
  ::dlerror();
  for (const Library& library : all) {
    if (!process::is_own_library(library) && !library.is_executable() && library.definition(name) != nullptr)
      return reinterpret_cast<void*>(library.address_of(name));  // NOLINT(performance-no-int-to-ptr)
  }
  return nullptr;
}

// The layers' references to MPI's variables, such as those behind Open MPI's constants, are weak. The loader
// has left them null unless MPI was loaded with the program, which may also have copies of its own.
void bind_variables(std::span<const Library> all) {
  const Library& own = *std::ranges::find_if(all, process::is_own_library);
  process::rebind(own, [&](const platform::Symbol& symbol) -> std::uintptr_t {
    const char* const name = own.name_of(symbol);
    if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) != STB_WEAK ||
        !process::is_reserved_for_mpi(name))
      return 0;
    void* const global = ::dlsym(RTLD_DEFAULT, name);
    return reinterpret_cast<std::uintptr_t>(global != nullptr ? global : next_definition(all, name));
  });
}

Layer& layer_of(const FamilyEntries& entries) { return *entries.layer.get<Layer*()>()(); }

void bind_to(const Library& mpi, std::span<const Library> all) {
  const family::Facts* const facts = family_of(mpi);
  const std::span families(ckpt_family_entries, ckpt_family_count);
  const auto entries =
      std::ranges::find(families, facts, [](const auto& one) { return &layer_of(one).family(); });
  if (entries == families.end()) {
    const std::string why =
        facts == nullptr
            ? fmt::format("the program's MPI, {}, is of no family that ckptpmpi knows", mpi.path())
            : fmt::format(
                  "the program uses {} ({}), and this ckptpmpi was built without its mpi.h. Use the "
                  "archive, or build with -DCKPT_MPI_INCLUDE_{}=DIR",
                  facts->title, mpi.path(), facts->name);
    return runtime().lacks_layer(why.c_str());
  }
  bind_variables(all);
  layer_of(*entries).adopt(mpi, platform::next_dlopen(mpi.path(), RTLD_LAZY | RTLD_NOLOAD));
  process::guard_unknown_functions(mpi, all);
  bound = &layer_of(*entries);
  const auto* const functions = entries->functions.get<const Offset>();
  for (std::uint32_t index = 0; index < ckpt_entry_count; ++index) {
    if (void* const function = functions[index].get<void>()) ckpt_entry_slots[index] = function;
  }
}

// A linker may drop MPICH's library from a program as unneeded, since ours has all the functions and MPICH's
// constants are numbers.
void load_dropped_mpi(std::span<const Library> all) {
  const std::string_view own = std::ranges::find_if(all, process::is_own_library)->name();
  const auto user = std::ranges::find_if(
      all, [&](const Library& library) { return std::ranges::count(library.needed(), own) != 0; });
  if (user == all.end()) return;
  family::Mpich::kFacts.sonames.any_of([&](std::string_view soname) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader searches the caller's paths
    const auto* const caller = reinterpret_cast<const void*>(user->code().start);
    return process::open_library(caller, std::string(soname).c_str(), RTLD_LAZY | RTLD_GLOBAL) != nullptr;
  });
  ::dlerror();
}

int answer_no(int* flag) {
  *flag = 0;
  return 0;
}

void* function_in_bound_family(std::uint32_t index) {
  for (const FamilyEntries& entries : std::span(ckpt_family_entries, ckpt_family_count)) {
    if (&layer_of(entries) == bound) return entries.functions.get<const Offset>()[index].get<void>();
  }
  return nullptr;
}

void* resolve(std::uint32_t index) {
  const char* const name = ckpt_entry_names[index].get<const char>();
  std::vector<Library> all = platform::loaded_libraries();
  if (!find_mpi(all) && next_definition(all, name) == nullptr) load_dropped_mpi(all);

  const process::ScopedWhere unparkable(process::Where::InsideMpi);
  all = platform::loaded_libraries();
  const std::optional<Library> mpi = find_mpi(all);
  if (const std::lock_guard lock(binding_mutex); mpi && bound == nullptr) bind_to(*mpi, all);
  if (void* const ours = function_in_bound_family(index)) return ours;
  // Only another family's layers replace it, or the program has a stand-in for MPI.
  if (void* const theirs = next_definition(all, name)) {
    if (mpi) ckpt_entry_slots[index] = theirs;
    return theirs;
  }
  if (std::string_view(name).ends_with("MPI_Initialized") ||
      std::string_view(name).ends_with("MPI_Finalized"))
    return reinterpret_cast<void*>(&answer_no);
  base::fail("the program has called {}, which {}", name,
             mpi ? fmt::format("its MPI, {}, does not have", mpi->path())
                 : std::string("needs an MPI library, and has loaded none. Link it with its MPI's mpicc"));
}

}  // namespace

Layer* layer_if_bound() { return bound; }

Layer& layer() {
  CKPT_ASSERT(bound != nullptr);
  return *bound;
}

std::string loaded_mpi() {
  const std::optional<Library> mpi = find_mpi(platform::loaded_libraries());
  std::error_code ignored;
  return mpi ? std::filesystem::canonical(mpi->path(), ignored).string() : "";
}

}  // namespace binding

void* ckpt_resolve_entry(std::uint32_t index) noexcept {
  try {
    return binding::resolve(index);
  } catch (const std::exception& error) {
    base::error("{}", error.what());
    ::_exit(EXIT_FAILURE);
  }
}

#include "process/mpi_half/guest.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.hpp"
#include "platform/glibc/loader.hpp"
#include "process/mpi_half/ownership.hpp"
#include "process/mpi_half/rebind.hpp"
#include "process/threads/guarded.hpp"

namespace process {
namespace {

// The guest and all that it needs.
struct Guest : std::vector<platform::Library> {};

bool is_mpi_symbol(const platform::Symbol& /*symbol*/, std::string_view name) {
  return name.starts_with("MPI") || name.starts_with("PMPI");
}

}  // namespace

// Globally, since some plugins of Open MPI take its symbols without naming its library.
void* open_guest(const char* path) {
  dismiss_guest();
  void* const handle = ::dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (handle == nullptr) base::fail("cannot load the other MPI: {}", ::dlerror());
  const std::vector<platform::Library> all = platform::loaded_libraries();
  const auto opened = std::ranges::find(all, platform::glibc::id_of_handle(handle), &platform::Library::id);
  const std::vector<platform::Library> guest = with_dependencies(all, *opened);
  Guarded<Guest>()->assign(guest.begin(), guest.end());
  bind_to_guest(guest);
  return handle;
}

void dismiss_guest() { Guarded<Guest>()->clear(); }

void bind_to_guest(std::span<const platform::Library> brought) {
  const Guest guest = *Guarded<Guest>();
  if (guest.empty()) return;
  for (const platform::Library& library : brought) rebind(library, guest, is_mpi_symbol);
}

}  // namespace process

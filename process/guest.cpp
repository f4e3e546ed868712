#include "process/guest.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.hpp"
#include "process/guarded.hpp"
#include "process/ownership.hpp"
#include "process/rebind.hpp"

namespace process {
namespace {

// The guest and all that it needs.
struct Guest : std::vector<Library> {};

bool is_mpi_symbol(const Symbol& /*symbol*/, std::string_view name) {
  return name.starts_with("MPI") || name.starts_with("PMPI");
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
  for (const Library& library : brought) rebind(library, guest, is_mpi_symbol);
}

}  // namespace process

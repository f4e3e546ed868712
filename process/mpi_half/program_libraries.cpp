#include "process/mpi_half/program_libraries.hpp"

#include <algorithm>
#include <functional>

#include "process/mpi_half/mpi_libraries.hpp"
#include "process/mpi_half/name_clashes.hpp"
#include "process/mpi_half/ownership.hpp"
#include "process/mpi_half/transports.hpp"
#include "process/mpi_half/unknown_functions.hpp"
#include "process/snapshot/sanitizers.hpp"
#include "process/threads/language_runtimes.hpp"

namespace process {
namespace {

// No other thread unloads a library meanwhile. `work` must not call dlsym, which takes another lock of the
// loader's that dlclose takes first.
void with_libraries_held(std::function<void()> work) {
  ::dl_iterate_phdr(
      [](dl_phdr_info*, std::size_t, void* function) {
        (*static_cast<std::function<void()>*>(function))();
        return 1;
      },
      &work);
}

}  // namespace

void prepare_linked_libraries() {
  const std::vector<platform::Library> all = platform::loaded_libraries();
  settle_name_clashes(all, all, {});
  watch_transport_calls(all, all, library_openings());
  note_language_runtimes(all);
  note_sanitizer(all);
}

void prepare_opened_libraries(const platform::Library& opened, std::span<const platform::Library> before) {
  if (platform::is_among(before, opened.id())) return;
  std::vector<platform::Library> all;
  std::vector<platform::Library> scope;
  std::vector<platform::Library> fresh;
  const std::vector<Opening> openings = library_openings();
  with_libraries_held([&] {
    all = platform::loaded_libraries();
    fresh = scope = with_dependencies(all, opened);
    std::erase_if(fresh, [before](const platform::Library& library) {
      return platform::is_among(before, library.id());
    });
    watch_transport_calls(all, fresh, openings);
  });
  std::ranges::reverse(scope);
  settle_name_clashes(all, fresh, scope);
  guard_later_libraries(all, fresh);
  note_language_runtimes(fresh);
}

}  // namespace process

#include "process/adoption.hpp"

#include <algorithm>
#include <functional>

#include "process/language_runtimes.hpp"
#include "process/name_clashes.hpp"
#include "process/ownership.hpp"
#include "process/sanitizers.hpp"
#include "process/transports.hpp"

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

void adopt_linked_libraries() {
  const std::vector<Library> all = loaded_libraries();
  settle_name_clashes(all, all, {});
  watch_transport_calls(all, all);
  note_language_runtimes(all);
  note_sanitizer(all);
}

void adopt_opened_libraries(const Library& opened, std::span<const Library> before) {
  if (is_among(before, opened.id())) return;
  std::vector<Library> all;
  std::vector<Library> scope;
  std::vector<Library> fresh;
  with_libraries_held([&] {
    all = loaded_libraries();
    fresh = scope = with_dependencies(all, opened);
    std::erase_if(fresh, [before](const Library& library) { return is_among(before, library.id()); });
    watch_transport_calls(all, fresh);
  });
  std::ranges::reverse(scope);
  settle_name_clashes(all, fresh, scope);
  note_language_runtimes(fresh);
}

}  // namespace process

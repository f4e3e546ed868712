#include "process/sanitizers.hpp"

#include <utility>

#include "base/error.hpp"
#include "process/library.hpp"

namespace process {

void refuse_sanitizer() {
  const std::vector<Library> all = loaded_libraries();
  for (const auto& [symbol, name] : {std::pair{"__asan_init", "address"},
                                     {"__tsan_init", "thread"},
                                     {"__msan_init", "memory"},
                                     {"__lsan_init", "leak"}}) {
    if (first_definer(all, symbol) == nullptr) continue;
    base::fail(
        "the program runs under the {0} sanitizer, whose records of memory and threads cannot be saved. Build it without "
        "-fsanitize={0}, and do not preload the sanitizer's library",
        name);
  }
}

}  // namespace process

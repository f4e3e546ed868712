#include "process/snapshot/sanitizers.hpp"

#include <utility>

#include "base/error.hpp"

namespace process {
namespace {

// Found at start-up, since a checkpoint must not wait for the loader's lock while a thread may hold it.
constinit const char* sanitizer = nullptr;

}  // namespace

void note_sanitizer(std::span<const platform::Library> all) {
  for (const auto& [symbol, name] : {std::pair{"__lsan_init", "leak"},
                                     {"__asan_init", "address"},
                                     {"__tsan_init", "thread"},
                                     {"__msan_init", "memory"}}) {
    if (platform::first_definer(all, symbol) != nullptr) sanitizer = name;
  }
}

void refuse_sanitizer() {
  if (sanitizer == nullptr) return;
  base::fail(
      "the program runs under the {0} sanitizer, whose records of memory and threads cannot be saved. Build "
      "it without -fsanitize={0}, and do not preload the sanitizer's library",
      sanitizer);
}

}  // namespace process

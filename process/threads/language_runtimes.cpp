#include "process/threads/language_runtimes.hpp"

#include <algorithm>
#include <array>

namespace process {
namespace {

struct LanguageRuntime {
  const char* symbol;  // that only it defines
  base::Range code;    // written before it can install a handler
};

// Global for signal handlers.
constinit std::array<LanguageRuntime, 2> language_runtimes{{{"JVM_GC", {}}, {"Rf_initialize_R", {}}}};

}  // namespace

void note_language_runtimes(std::span<const platform::Library> fresh) {
  for (LanguageRuntime& runtime : language_runtimes) {
    if (const platform::Library* library = platform::first_definer(fresh, runtime.symbol))
      runtime.code = library->code();
  }
}

bool is_language_runtime_code(const void* address) {
  return std::ranges::any_of(language_runtimes, [address](const LanguageRuntime& runtime) {
    return runtime.code.contains(reinterpret_cast<std::uintptr_t>(address));
  });
}

}  // namespace process

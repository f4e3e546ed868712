// What a library of interposers sets right when it is loaded, to share a process with glibc and with the
// program's C++ run-time.
#include <unwind.h>

#include <string_view>

#include "platform/glibc/loader.hpp"
#include "platform/glibc/symbols.hpp"
#include "process/mpi_half/rebind.hpp"

namespace {

// Before glibc 2.34 libpthread and librt call libc as a program does. The interposers would see the insides
// of shm_open, sem_open, aio_write and timer_create a second time, or as the program's doing. Only the
// allocator must stay replaceable.
[[gnu::constructor]] void keep_glibcs_calls_to_itself() {
  const std::vector<platform::Library> all = platform::loaded_libraries();
  const std::optional<platform::Library> own =
      platform::library_at(reinterpret_cast<void*>(&keep_glibcs_calls_to_itself));
  const platform::Library* const libc = platform::glibc::find_libc(all);
  for (const platform::Library& library : all) {
    if (!own || &library == libc || !platform::glibc::is_libc_proper(library)) continue;
    process::rebind(library, [&](const platform::Symbol& symbol) {
      const std::string_view name = library.name_of(symbol);
      const bool bypass = own->definition(name.data()) != nullptr && name != "free" && name != "realloc";
      return reinterpret_cast<std::uintptr_t>(bypass ? platform::glibc::find_own(name.data()) : nullptr);
    });
  }
}

// This library has an unwinder of its own. When the program's throws or cancels a thread through our frames,
// ours takes part, and aborts unless it has set itself up by unwinding once.
[[gnu::constructor]] void set_up_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

}  // namespace

// Interposers that follow what libraries do: loading, exit handlers and thread keys.
#include <link.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <new>

#include "process/interpose/interpose.hpp"
#include "process/mpi_half/exit_handlers.hpp"
#include "process/mpi_half/mpi_libraries.hpp"
#include "process/mpi_half/reset.hpp"
#include "process/threads/safe_place.hpp"
#include "process/threads/thread.hpp"

namespace {

using process::ExitHandler;

void run_exit_handler(void* registered) {
  const ExitHandler handler = *static_cast<ExitHandler*>(registered);
  std::free(registered);
  process::run_unless_discarded(handler);
}

}  // namespace

CKPT_EXPORT void* dlopen(const char* path, int flags) noexcept {
  try {
    return process::open_library(__builtin_return_address(0), path, flags);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

CKPT_EXPORT int dlclose(void* handle) noexcept {
  try {
    return process::close_library(handle);
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

CKPT_EXPORT int dl_iterate_phdr(int (*visit)(dl_phdr_info*, std::size_t, void*), void* state) {
  if (const std::optional<int> result = process::list_code_for_handler(visit, state)) return *result;
  const process::NoParking loader_lock_is_held;
  return CKPT_NEXT(dl_iterate_phdr)(visit, state);
}

// Which half a library is in is not known yet when its constructors run, so every handler is wrapped.
CKPT_EXPORT int __cxa_atexit(void (*function)(void*), void* argument, void* library) noexcept {
  if (process::try_keep_back({function, argument, library})) return 0;
  auto* handler = static_cast<ExitHandler*>(std::malloc(sizeof(ExitHandler)));
  if (handler == nullptr) return -1;
  *handler = {function, argument, library};
  const int result = CKPT_NEXT(__cxa_atexit)(run_exit_handler, handler, library);
  if (result != 0) std::free(handler);
  return result;
}

CKPT_EXPORT void __cxa_finalize(void* library) {
  CKPT_NEXT(__cxa_finalize)(library);
  process::run_kept_handlers(library);
}

CKPT_EXPORT int pthread_key_create(pthread_key_t* key, void (*destructor)(void*)) noexcept {
  const int result = CKPT_NEXT(pthread_key_create)(key, destructor);
  if (result == 0) process::note_thread_key(*key, __builtin_return_address(0), destructor);
  return result;
}

CKPT_EXPORT int pthread_key_delete(pthread_key_t key) noexcept {
  process::note_thread_key(key, nullptr, nullptr);
  return CKPT_NEXT(pthread_key_delete)(key);
}

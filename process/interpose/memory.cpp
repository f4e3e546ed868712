// Interposers that see memory go away.
//
// This file is compiled alone. Beside these definitions, the compiler would bind our own calls of free() to
// them, and so pass by an allocator that comes before this library and that has made the block.
#include <sys/mman.h>

#include <cstdlib>

#include "process/interpose/interpose.hpp"
#include "process/mpi_half/mpi_memory.hpp"
#include "process/snapshot/excluded_memory.hpp"
#include "process/snapshot/snapshot_memory.hpp"

namespace {

using Free = void(void*) noexcept;
void find_free_and_call(void* block) noexcept;
// Global for the interposer of free().
constinit std::atomic<Free*> next_free{find_free_and_call};

void find_free_and_call(void* block) noexcept {
  auto* found = reinterpret_cast<Free*>(platform::glibc::find_next("free"));
  next_free.store(found, std::memory_order_relaxed);
  found(block);
}

// Returns whether the block was MPI's.
[[gnu::always_inline]] inline bool note_release(void* block) {
  if (process::heap_has_exclusions.load(std::memory_order_relaxed)) [[unlikely]]
    process::end_exclusions_in_block(block);
  return process::unmark_block(block);
}

}  // namespace

CKPT_EXPORT void free(void* block) noexcept {
  note_release(block);
  next_free.load(std::memory_order_relaxed)(block);
}

CKPT_EXPORT void* realloc(void* block, std::size_t size) noexcept {
  if (!note_release(block)) return CKPT_NEXT(realloc)(block, size);
  return process::mark_block(CKPT_NEXT(realloc)(block, size));
}

CKPT_HIDE_FROM_DLSYM(ckpt_munmap, munmap);
CKPT_EXPORT int ckpt_munmap(void* start, std::size_t size) noexcept {
  process::end_exclusions(start, size);
  return CKPT_NEXT(munmap)(start, size);
}

CKPT_HIDE_FROM_DLSYM(ckpt_madvise, madvise);
CKPT_EXPORT int ckpt_madvise(void* start, std::size_t size, int advice) noexcept {
  if (advice == MADV_DONTFORK || advice == MADV_WIPEONFORK) process::note_fork_advice();
  if (advice == MADV_DONTNEED || advice == MADV_FREE) process::end_exclusions(start, size);
  return CKPT_NEXT(madvise)(start, size, advice);
}

// AddressSanitizer ends a program in which it is not the first library, lest another have the allocator. We
// pass every call on to it.
CKPT_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

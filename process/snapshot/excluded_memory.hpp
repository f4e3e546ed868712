// The memory that the program has asked us to leave out of its images.
//
// An exclusion must end when its memory is given back, or whatever is stored there next would be lost. So it
// is accepted only where we would see that: in a library's static data, and, while malloc is glibc's, in the
// heap and in mappings. It is never accepted in a stack. Saving too much is harmless.
//
// All but the first two functions are async-signal-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "base/range.hpp"

namespace process {

// The whole pages within the range are left out of images, where that is accepted. Both return
// false for a range that wraps around.
bool exclude_memory(void* start, std::size_t size);
bool include_memory(void* start, std::size_t size);

// Global for the interposer of free().
extern constinit std::atomic<bool> heap_has_exclusions __attribute__((visibility("hidden")));

// Before the memory is unmapped, or after it is newly mapped. An exclusion that it touches ends as a whole.
void end_exclusions(const void* start, std::size_t size);
// Before a block is freed or reallocated, if heap_has_exclusions.
void end_exclusions_in_block(void* block);
// After the loader has unmapped a library.
void end_unmapped_exclusions();
// From now on some code calls glibc's free() and munmap() directly.
void end_exclusions_for_good();

// Empty once it has ended.
struct Exclusion {
  std::atomic<std::uintptr_t> start{0};
  std::atomic<std::uintptr_t> end{0};

  base::Range within(base::Range window) const;
};
std::span<const Exclusion> exclusions();

}  // namespace process

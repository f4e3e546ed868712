// The memory that the program has asked us to leave out of its images. exclude_memory() is in process.hpp.
//
// An exclusion must end when its memory is given back, or whatever is stored there next would be lost. So it
// is accepted only where we would see that: in a library's static data, and, while malloc is glibc's, in the
// heap and in mappings. It is never accepted in a stack. Saving too much is harmless.
//
// Everything here is async-signal-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "process/process.hpp"

namespace process {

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

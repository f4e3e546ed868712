// The heap blocks and private mappings of the MPI half, so that a restart can give them back.
//
// A block is MPI's if a library of the MPI half asked for it inside an MPI call. Those libraries' imports of
// malloc and its kin are pointed at functions that mark the block, so the application's malloc is not
// touched. Anyone may free a block, though, so free() and realloc() are interposed and look at the mark: one
// byte for each 16 of address space, which works on top of any allocator. MPI allocates in its collectives,
// and a bit would need an atomic instruction, which there waits for the stores to the peer.
//
// Invariant: a mark is set only while its block is live. Losing a mark leaks a block, which is always safe.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "platform/arch.hpp"

namespace process {

namespace marks {

inline constexpr int kGranuleBits = 4;
inline constexpr int kRegionBits = 28;
inline constexpr std::size_t kRegions = std::size_t{1} << (arch::kAddressBits - kRegionBits);
inline constexpr std::size_t kMarksPerRegion = std::size_t{1} << (kRegionBits - kGranuleBits);

using Mark = std::atomic<bool>;
// Global for the interposers of malloc() and free().
extern constinit std::array<std::atomic<Mark*>, kRegions> regions __attribute__((visibility("hidden")));
extern constinit std::atomic<bool> marking __attribute__((visibility("hidden")));

[[gnu::cold]] void* mark_in_new_region(void* block);

inline std::size_t place_of(std::uintptr_t address) { return (address >> kGranuleBits) % kMarksPerRegion; }

}  // namespace marks

// Returns the block.
inline void* mark_block(void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const std::size_t region = address >> marks::kRegionBits;
  const bool has_own_mark = address % (1U << marks::kGranuleBits) == 0 && region < marks::kRegions;
  if (block == nullptr || !has_own_mark || !marks::marking.load(std::memory_order_relaxed)) [[unlikely]]
    return block;
  marks::Mark* const table = marks::regions[region].load(std::memory_order_acquire);
  if (table == nullptr) return marks::mark_in_new_region(block);
  table[marks::place_of(address)].store(true, std::memory_order_relaxed);
  return block;
}

// Returns whether the block was marked.
inline bool unmark_block(const void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  marks::Mark* region =
      marks::regions[(address >> marks::kRegionBits) % marks::kRegions].load(std::memory_order_acquire);
  if (region == nullptr) return false;
  marks::Mark& mark = region[marks::place_of(address)];
  // An allocator with blocks of 8 bytes has two in one granule.
  if (!mark.load(std::memory_order_relaxed) || address % (1U << marks::kGranuleBits) != 0) return false;
  mark.store(false, std::memory_order_relaxed);
  return true;
}

// Only while every free() reaches us may blocks be marked. Turning it off forgets all marks.
void set_block_marking(bool on);

void note_mpi_mapping(const void* start, std::size_t size);
// Returns whether any of it was noted.
bool forget_mpi_mapping(const void* start, std::size_t size);

// In a restored process, with no other thread running.
void free_mpi_memory();
void forget_mpi_memory();

}  // namespace process

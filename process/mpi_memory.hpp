// The heap blocks and private mappings of the MPI half, so that a restart can give them back.
//
// A block is MPI's if a library of the MPI half asked for it inside an MPI call. Those libraries' imports of
// malloc and its kin are pointed at functions that mark the block, so the application's malloc is not
// touched. Anyone may free a block, though, so free() and realloc() are interposed and look at the mark: one
// bit for each 16 bytes of address space, which needs no lock and works on top of any allocator.
//
// Invariant: a bit is set only while its block is live. Losing a mark leaks a block, which is always safe.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "process/arch.hpp"

namespace process {

namespace marks {

inline constexpr int kGranuleBits = 4;
inline constexpr int kRegionBits = 28;
inline constexpr std::size_t kRegions = std::size_t{1} << (arch::kAddressBits - kRegionBits);
inline constexpr std::size_t kWordsPerRegion = (std::size_t{1} << (kRegionBits - kGranuleBits)) / 64;

using Word = std::atomic<std::uint64_t>;
extern constinit std::array<std::atomic<Word*>, kRegions> regions __attribute__((visibility("hidden")));

inline std::size_t word_of(std::uintptr_t address) {
  return (address >> kGranuleBits) / 64 % kWordsPerRegion;
}
inline std::uint64_t bit_of(std::uintptr_t address) {
  return std::uint64_t{1} << ((address >> kGranuleBits) % 64);
}

}  // namespace marks

// Returns the block.
void* mark_block(void* block);

// Returns whether the block was marked.
inline bool unmark_block(const void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  marks::Word* words =
      marks::regions[(address >> marks::kRegionBits) % marks::kRegions].load(std::memory_order_acquire);
  if (words == nullptr) return false;
  marks::Word& word = words[marks::word_of(address)];
  if ((word.load(std::memory_order_relaxed) & marks::bit_of(address)) == 0) [[likely]]
    return false;
  word.fetch_and(~marks::bit_of(address), std::memory_order_relaxed);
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

// Memory that a snapshot shares with its writer for a while, to hand its pages over and free them.
//
// The writer cannot read them by itself: process_vm_readv() makes the kernel copy each page that the rank
// still shares, and only a page's owner can free it.
//
// Images hold this code: the layout can never change.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "platform/arch.hpp"

namespace criu_bridge {

// Memory is handed over in aligned stretches, each of which may be one huge page.
inline constexpr std::size_t kStretchSize = std::size_t{2} << 20;
inline constexpr std::size_t kStretchPages = kStretchSize / arch::kPageSize;

struct PageWindow {
  static constexpr std::uint32_t kSlots = 2;

  struct Request {
    std::uint64_t address = 0;  // of a stretch; 0 closes the window
    std::bitset<kStretchPages> pages;
  };

  // Counts of requests, on which the two sleep. The opening counts as the first, and request n has slot
  // n % kSlots.
  std::atomic<std::uint32_t> asked;
  std::atomic<std::uint32_t> answered;
  // The answer to the opening: the snapshot needs the memory around these.
  std::uint64_t stack_pointer;
  std::uint64_t thread_pointer;
  std::array<Request, kSlots> requests;
  // Each page at its place in the stretch.
  alignas(arch::kPageSize) std::array<std::array<std::byte, kStretchSize>, kSlots> slots;
};

// All of these are async-signal-safe.

// Calls `visit(first, count)` for each run of set bits.
template <class Visit>
void for_each_run(const std::bitset<kStretchPages>& pages, const Visit& visit) {
  for (std::size_t first = 0, end = 0; first < pages.size(); first = ++end) {
    while (end < pages.size() && pages[end]) ++end;
    if (end > first) visit(first, end - first);
  }
}

void raise_count(std::atomic<std::uint32_t>& count);
// May return early.
void sleep_on_count(const std::atomic<std::uint32_t>& count, std::uint32_t value, const timespec* at_most);

// In the snapshot. The window is the file that the writer has open at `fd`. Returns when it has been closed,
// or at once if it cannot be opened.
void serve_pages(pid_t writer, int fd);

}  // namespace criu_bridge

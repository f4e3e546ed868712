// The way by which a snapshot's pages return.
//
// Through CRIU each page is copied twice more, faults while a pipe's lock is held, and lands in a small page.
// So CRIU gets only what the process needs in order to sleep (snapshot_wait.hpp): its files' pages, small
// mappings, and the neighbourhood of its stack and thread pointers. The insides of large anonymous mappings
// are then written into the sleeper directly. A mapping that was almost wholly in use is advised to take huge
// pages, which costs little memory and makes both this restore and the next fork faster.
//
// As a rule those pages have left by the same way (bulk.hpp). They then come first among the snapshot's
// pages, and an image of our own lists their addresses.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <array>
#include "base/range.hpp"
#include "criu_bridge/driver/images.hpp"

namespace criu_bridge {

using PageSink = std::function<void(std::span<const std::byte> piece)>;

// All that a dump gave its PageSink.
struct PageSource {
  std::uint64_t size = 0;
  // Hands `sink` a range, in order. Called from any thread, but from one at a time.
  std::function<void(std::uint64_t offset, std::uint64_t size, const PageSink& sink)> read;
};

struct PageRange {
  std::uint64_t offset = 0;  // in the PageSource
  std::uint64_t size = 0;
  std::uint64_t address = 0;
};

struct PagePlan {
  std::vector<PageRange> through_criu;
  std::vector<PageRange> direct;
};

inline constexpr std::uint64_t kSmallestBulk = std::uint64_t{8} << 20;  // of mappings
// The parts that a sleeper with these stack and thread pointers can do without, in order.
std::vector<base::Range> insides_of(base::Range mapping, std::array<std::uint64_t, 2> pointers);
bool is_all_zeros(std::span<const std::byte> bytes);

// Notes the addresses of the pages that came before CRIU's.
void list_bulk(Images& images, std::span<const base::Range> ranges);

// These throw base::Error. The first two take the direct ranges out of the images, and the first leaves CRIU
// all that it has dumped.
PagePlan all_through_criu(Images& images, std::uint64_t total_size);
PagePlan divide_pages(Images& images, std::uint64_t total_size);
void write_directly(pid_t sleeper, const std::vector<PageRange>& ranges, const PageSource& source);

}  // namespace criu_bridge

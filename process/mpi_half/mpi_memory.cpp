#include "process/mpi_half/mpi_memory.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

#include "base/range.hpp"
#include "process/threads/guarded.hpp"

namespace process {

constinit std::array<std::atomic<marks::Mark*>, marks::kRegions> marks::regions{};
constinit std::atomic<bool> marks::marking{false};

namespace {

using arch::system_call;

// MPI maps memory from within its patch of munmap, which may be within free(). So this allocates nothing.
class Mappings {
 public:
  void add(base::Range range) {
    if (range.start < range.end && count_ < ranges_.size()) ranges_[count_++] = range;
  }

  bool remove(base::Range gone) {
    bool found = false;
    for (std::size_t index = count_; index-- > 0;) {
      const base::Range range = ranges_[index];
      if (range.end <= gone.start || range.start >= gone.end) continue;
      found = true;
      ranges_[index] = ranges_[--count_];
      add({range.start, gone.start});
      add({gone.end, range.end});
    }
    return found;
  }

  std::span<const base::Range> all() const { return {ranges_.data(), count_}; }
  void clear() { count_ = 0; }

 private:
  std::array<base::Range, 1024> ranges_;
  std::size_t count_ = 0;
};

struct RegionsInUse : std::vector<std::size_t> {};

marks::Mark* make_table(std::size_t region) {
  const Guarded<RegionsInUse> in_use;
  if (marks::regions[region] == nullptr) {
    const long table = system_call(SYS_mmap, 0, marks::kMarksPerRegion, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (table < 0) return nullptr;
    system_call(SYS_madvise, table, marks::kMarksPerRegion, MADV_NOHUGEPAGE);
    in_use->push_back(region);
    marks::regions[region] = reinterpret_cast<marks::Mark*>(table);
  }
  return marks::regions[region];
}

// Skips the pages of marks that were never touched. One that has been swapped out leaks its blocks.
void free_marked_blocks(std::size_t region) {
  const marks::Mark* all = marks::regions[region];
  std::vector<unsigned char> resident(marks::kMarksPerRegion / arch::kPageSize, 1);
  system_call(SYS_mincore, all, marks::kMarksPerRegion, resident.data());
  for (std::size_t page = 0; page < resident.size(); ++page) {
    if ((resident[page] & 1) == 0) continue;
    for (std::size_t place = page * arch::kPageSize; place < (page + 1) * arch::kPageSize; ++place) {
      if (!all[place].load(std::memory_order_relaxed)) continue;
      std::free(reinterpret_cast<void*>(region << marks::kRegionBits | place << marks::kGranuleBits));
    }
  }
}

void clear_marks() {
  const Guarded<RegionsInUse> in_use;
  for (const std::size_t region : *in_use) {
    marks::Mark* table = marks::regions[region];
    if (system_call(SYS_madvise, table, marks::kMarksPerRegion, MADV_DONTNEED) == 0) continue;
    std::fill_n(table, marks::kMarksPerRegion, false);  // the program has locked its memory
  }
}

base::Range pages_of(const void* start, std::size_t size) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  return {address, arch::page_up(address + size)};
}

}  // namespace

void* marks::mark_in_new_region(void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  if (marks::Mark* table = make_table(address >> kRegionBits))
    table[place_of(address)].store(true, std::memory_order_relaxed);
  return block;
}

void set_block_marking(bool on) {
  marks::marking = on;
  if (!on) clear_marks();
}

void note_mpi_mapping(const void* start, std::size_t size) {
  Guarded<Mappings>()->add(pages_of(start, size));
}

bool forget_mpi_mapping(const void* start, std::size_t size) {
  return Guarded<Mappings>()->remove(pages_of(start, size));
}

void free_mpi_memory() {
  const RegionsInUse regions = *Guarded<RegionsInUse>();
  for (const std::size_t region : regions) free_marked_blocks(region);
  const Mappings mappings = *Guarded<Mappings>();
  for (const base::Range range : mappings.all()) system_call(SYS_munmap, range.start, range.size());
  forget_mpi_memory();
}

void forget_mpi_memory() {
  clear_marks();
  Guarded<Mappings>()->clear();
}

}  // namespace process

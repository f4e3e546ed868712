// free() and munmap() end exclusions, under locks of libc's and in forked children. So they take no lock and
// allocate nothing; only the program's own requests do.
#include "process/snapshot/excluded_memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>

#include "base/log.hpp"
#include "platform/arch.hpp"
#include "platform/elf.hpp"
#include "platform/procfs.hpp"
#include "process/threads/guarded.hpp"

namespace process {

constinit std::atomic<bool> heap_has_exclusions{false};

namespace {

constexpr std::size_t kMostExclusions = 16384;
constexpr std::size_t kLargestGuard = std::size_t{1} << 20;

struct ExclusionRequests {};

struct Exclusions {
  std::array<Exclusion, kMostExclusions> table{};
  std::atomic<std::size_t> used{0};
  std::atomic<bool> libc_is_called_directly{false};
};
// Global for the interposers of free() and munmap().
constinit Exclusions excluded;

std::span<Exclusion> used_exclusions() { return {excluded.table.data(), excluded.used.load()}; }

void add_exclusion(base::Range range) {
  if (range.start >= range.end) return;
  auto* const vacant =
      std::ranges::find_if(excluded.table, [](const Exclusion& one) { return one.end == 0; });
  if (vacant == excluded.table.end()) return;
  vacant->start = range.start;
  vacant->end = range.end;
  excluded.used = std::max<std::size_t>(excluded.used, vacant - excluded.table.begin() + 1);
}

void take_out_of_exclusions(base::Range range) {
  for (Exclusion& exclusion : used_exclusions()) {
    if (exclusion.within(range).size() == 0) continue;
    const base::Range whole{exclusion.start, exclusion.end.exchange(0)};
    if (whole.end == 0) continue;
    add_exclusion({whole.start, range.start});
    add_exclusion({range.end, whole.end});
  }
}

std::optional<base::Range> range_at(const void* start, std::size_t size) {
  constexpr std::uintptr_t kHighest = ~std::uintptr_t{0} - arch::kPageSize;
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (address > kHighest || size > kHighest - address) return std::nullopt;
  return base::Range{address, address + size};
}

// Another thread's stack is known by the guard below it.
bool touches_a_stack(base::Range range, const void* caller_stack) {
  const std::string listing = platform::read_kernel_file("/proc/self/maps");
  platform::Mapping below;
  for (std::string_view rest = listing; !rest.empty();) {
    const platform::Mapping mapping =
        platform::parse_mapping(platform::take_line(rest)).value_or(platform::Mapping{});
    const bool has_guard = below.protection == PROT_NONE && below.range.end == mapping.range.start &&
                           below.range.size() <= kLargestGuard && mapping.path.empty();
    const bool is_stack = has_guard || mapping.path == "[stack]" ||
                          mapping.range.contains(reinterpret_cast<std::uintptr_t>(caller_stack));
    if (is_stack && mapping.range.start < range.end && range.start < mapping.range.end) return true;
    below = mapping;
  }
  return listing.empty();
}

// Other allocators have an operator delete and calls of their own, which pass free() by.
bool every_release_is_seen() {
  const std::vector<platform::Library> all = platform::loaded_libraries();
  const auto comes_from = [&all](const char* symbol, std::string_view name) {
    const platform::Library* definer = platform::first_definer(all, symbol);
    return definer != nullptr && definer->name().starts_with(name);
  };
  return comes_from("malloc", "libc.so") && platform::first_definer(all, "free")->contains(&excluded) &&
         (platform::first_definer(all, "_ZdlPv") == nullptr || comes_from("_ZdlPv", "libstdc++.so") ||
          comes_from("_ZdlPv", "libc++"));
}

bool is_static_data(base::Range range) {
  const auto library = platform::library_at(reinterpret_cast<const void*>(range.start));
  return library && library->contains(reinterpret_cast<const void*>(range.end - 1));
}

}  // namespace

base::Range Exclusion::within(base::Range window) const {
  const base::Range part{std::max(start.load(), window.start), std::min(end.load(), window.end)};
  return part.start < part.end ? part : base::Range{};
}

std::span<const Exclusion> exclusions() { return used_exclusions(); }

void end_exclusions(const void* start, std::size_t size) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  for (Exclusion& exclusion : used_exclusions()) {
    if (exclusion.within({address, address + size}).size() != 0) exclusion.end = 0;
  }
}

void end_exclusions_in_block(void* block) {
  if (const std::size_t size = ::malloc_usable_size(block); size >= arch::kPageSize)
    end_exclusions(block, size);
}

void end_unmapped_exclusions() {
  for (Exclusion& exclusion : used_exclusions()) {
    const base::Range range{exclusion.start, exclusion.end};
    if (range.end != 0 && arch::system_call(SYS_msync, range.start, range.size(), MS_ASYNC) == -ENOMEM)
      exclusion.end = 0;
  }
}

void end_exclusions_for_good() {
  excluded.libc_is_called_directly = true;
  end_exclusions(nullptr, ~std::size_t{0});
}

bool exclude_memory(void* start, std::size_t size) {
  const auto range = range_at(start, size);
  if (!range) return false;
  const base::Range pages{arch::page_up(range->start), arch::page_down(range->end)};
  if (pages.start >= pages.end) return true;
  const bool is_static = is_static_data(pages);
  if (!is_static &&
      (excluded.libc_is_called_directly || !every_release_is_seen() || touches_a_stack(pages, &pages))) {
    base::debug("{} bytes at {} are saved although they are excluded: their release would not be seen", size,
                static_cast<const void*>(start));
    return true;
  }
  if (!is_static) heap_has_exclusions = true;
  const Guarded<ExclusionRequests> one_at_a_time;
  take_out_of_exclusions(pages);
  add_exclusion(pages);
  return true;
}

bool include_memory(void* start, std::size_t size) {
  const auto range = range_at(start, size);
  const Guarded<ExclusionRequests> one_at_a_time;
  if (range && size > 0) take_out_of_exclusions({arch::page_down(range->start), arch::page_up(range->end)});
  return range.has_value();
}

}  // namespace process

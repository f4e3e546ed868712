// A set of addresses, kept as disjoint ranges.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "process/process.hpp"

namespace process {

class RangeSet {
 public:
  void add(Range range) {
    remove(range);
    if (range.start < range.end) ends_.emplace(range.start, range.end);
  }

  void remove(Range range) {
    if (range.start >= range.end) return;
    auto next = first_ending_after(range.start);
    while (next != ends_.end() && next->first < range.end) {
      const Range cut{next->first, next->second};
      next = ends_.erase(next);
      if (cut.start < range.start) ends_.emplace(cut.start, range.start);
      if (cut.end > range.end) ends_.emplace(range.end, cut.end);
    }
  }

  // Visits the parts of the set that lie in `window`. Allocates nothing.
  template <class Visit>
  void for_each_within(Range window, Visit visit) const {
    for (auto next = first_ending_after(window.start); next != ends_.end() && next->first < window.end;
         ++next) {
      visit(Range{std::max(next->first, window.start), std::min(next->second, window.end)});
    }
  }

  void clear() { ends_.clear(); }

 private:
  using Ends = std::map<std::uintptr_t, std::uintptr_t>;

  Ends::const_iterator first_ending_after(std::uintptr_t address) const {
    const auto next = ends_.upper_bound(address);
    return next != ends_.begin() && std::prev(next)->second > address ? std::prev(next) : next;
  }

  Ends ends_;  // by start
};

inline constexpr Range kAllAddresses{0, ~std::uintptr_t{0}};

}  // namespace process

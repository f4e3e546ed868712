// A stretch of addresses.
#pragma once

#include <cstddef>
#include <cstdint>

namespace base {

struct Range {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;

  bool contains(std::uintptr_t address) const { return address >= start && address < end; }
  std::size_t size() const { return end - start; }
};

}  // namespace base

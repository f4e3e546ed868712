// Memory to read blocks into. On some processors the kernel copies several times slower to an address that
// is not at the start of a cache line, and malloc's large blocks begin 16 bytes into one.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace store {

template <class T>
struct LineAligned {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  static T* allocate(std::size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  static void deallocate(T* block, std::size_t /*count*/) { ::operator delete(block, kLine); }
  bool operator==(const LineAligned&) const = default;
};

using ReadBuffer = std::vector<std::byte, LineAligned<std::byte>>;

}  // namespace store

// How a handle of the guest MPI is packed into a value of the home's type that is neither predefined nor
// virtual. In one MPI handles are ints and in the other pointers, so there is a class for each direction.
#pragma once

#include <atomic>

#include "backend/mpi.hpp"
#include "backend/translation/abi.hpp"

namespace translation {

// The guest's int goes into the upper half of a pointer that is not aligned.
class IntsInPointers {
 public:
  static Word pack(Word handle) { return static_cast<Word>(static_cast<std::uint64_t>(handle) << 32) | 2; }
  static bool is_packed(Word handle) { return (handle & 3) == 2; }
  static Word unpack(Word handle) { return handle >> 32; }
};

// The guest's pointer goes into a table for good; MPI reuses its addresses, so the table stays small. Near
// addresses take near slots, so few of its pages are ever touched.
class PointersInInts {
 public:
  PointersInInts();  // throws base::Error
  PointersInInts(const PointersInInts&) = delete;
  PointersInInts& operator=(const PointersInInts&) = delete;
  ~PointersInInts();

  Word pack(Word handle) const {
    const std::size_t slot = static_cast<std::uintptr_t>(handle) / 64 % kSlots;
    const bool known = pointers_[slot].load(std::memory_order_relaxed) == handle;
    return static_cast<int>(kPackedMark | (known ? slot : find_slot(handle, slot)));
  }
  static bool is_packed(Word handle) {
    return (static_cast<std::uint32_t>(handle) & ~(kSlots - 1)) == kPackedMark;
  }
  Word unpack(Word handle) const {
    return pointers_[static_cast<std::size_t>(handle) % kSlots].load(std::memory_order_relaxed);
  }

 private:
  static constexpr std::size_t kSlots = std::size_t{1} << 24;
  static constexpr std::uint32_t kPackedMark = 0x80000000;

  std::size_t find_slot(Word handle, std::size_t first) const;

  std::atomic<Word>* pointers_ = nullptr;
};

static_assert(std::is_pointer_v<backend::Home::Handle> != std::is_pointer_v<backend::Home::Guest::Handle>,
              "no class packs the handles of this guest");
using Packing = std::conditional_t<std::is_pointer_v<backend::Home::Handle>, IntsInPointers, PointersInInts>;

}  // namespace translation

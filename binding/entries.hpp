// The tables that combine.py writes. Each entry is one exported function.
#pragma once

#include <atomic>
#include <cstdint>

#include "binding/layer.hpp"

namespace binding {

// The distance from here to something else in the library, which needs no relocation. 0 stands for null.
struct Offset {
  std::int32_t distance;

  template <class T>
  T* get() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): code as well as data
    return distance == 0 ? nullptr : reinterpret_cast<T*>(reinterpret_cast<std::intptr_t>(this) + distance);
  }
};

struct FamilyEntries {
  Offset layer;      // a function that returns its Layer*
  Offset functions;  // an Offset for each entry
};

}  // namespace binding

extern "C" {
#pragma GCC visibility push(hidden)
extern const std::uint32_t ckpt_entry_count;
extern const binding::Offset ckpt_entry_names[];
extern std::atomic<void*> ckpt_entry_slots[];  // Interposer state
extern const std::uint32_t ckpt_family_count;
extern const binding::FamilyEntries ckpt_family_entries[];

// What a stub calls while its slot is empty. Returns where to jump.
void* ckpt_resolve_entry(std::uint32_t index) noexcept;
// Defined by each family.
binding::Layer* ckpt_family_layer();
#pragma GCC visibility pop
}

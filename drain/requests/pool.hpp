// Memory that sends, receives and collectives reuse, so that none of them calls malloc once it has warmed up.
// Guarded by the layer's lock.
#pragma once

#include <memory_resource>

#include "base/immortal.hpp"

namespace drain {

// Interposer state.
inline std::pmr::memory_resource* pool() { return &base::immortal<std::pmr::unsynchronized_pool_resource>(); }

}  // namespace drain

// Handles as integers, for Fortran. A virtual handle that is a pointer becomes its index, above the numbers
// that MPI gives its predefined objects.
#pragma once

#include "handles/object.hpp"

namespace pmpi {

inline constexpr int kFirstVirtualInteger = 1 << 16;

template <class T>
int to_integer(typename T::Handle handle, [[maybe_unused]] int (*convert)(typename T::Handle)) {
  if constexpr (std::is_pointer_v<typename T::Handle>) {
    if (!T::is_virtual(handle)) return convert(handle);
    const T* const object = T::find(handle);
    return object != nullptr ? kFirstVirtualInteger + static_cast<int>(object->index()) : -1;
  } else {
    return handle;
  }
}

template <class T>
typename T::Handle from_integer(int number, [[maybe_unused]] typename T::Handle (*convert)(int)) {
  if constexpr (std::is_pointer_v<typename T::Handle>) {
    return number < kFirstVirtualInteger ? convert(number) : T::handle_at(number - kFirstVirtualInteger);
  } else {
    return number;
  }
}

}  // namespace pmpi

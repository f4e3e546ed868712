// What every interposer of a libc function needs.
#pragma once

#include "base/export.hpp"
#include "platform/glibc/symbols.hpp"
#include "platform/next.hpp"

namespace process {

template <std::size_t Size>
struct FunctionName {
  constexpr FunctionName(const char (&name)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) text[i] = name[i];
  }
  char text[Size]{};
};

template <class Function, FunctionName Name>
constinit inline platform::Next<Function> next_function{Name.text};

// Each is looked up when the library is loaded, while the loader lists only what the program started with.
template <class Function, FunctionName Name>
inline const bool looked_up_early = next_function<Function, Name>.get() != nullptr;

template <class Function, FunctionName Name>
platform::Next<Function>& next() {
  static_cast<void>(&looked_up_early<Function, Name>);
  return next_function<Function, Name>;
}

}  // namespace process

// The libc function that the interposer `name` hides.
#define CKPT_NEXT(name) (::process::next<decltype(::name), #name>())

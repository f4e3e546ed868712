// How an interposer reaches the function that it hides.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "platform/glibc/symbols.hpp"

namespace platform {

// Looks the function up on first use, so it works before any constructor has run. Async-signal-safe.
//
//   constinit platform::Next<int(int)> next_close{"close"};
template <class Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}

  Function* get() noexcept {
    Function* found = function_.load(std::memory_order_relaxed);
    return found != nullptr ? found : look_up();
  }

  template <class... Args>
  decltype(auto) operator()(Args... args) {
    return get()(args...);
  }

 private:
  [[gnu::cold, gnu::noinline]] Function* look_up() noexcept {
    auto* found = reinterpret_cast<Function*>(glibc::find_next(name_));
    function_.store(found, std::memory_order_relaxed);
    return found;
  }

  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

inline constinit Next<void*(const char*, int)> next_dlopen{"dlopen"};
inline constinit Next<int(void*)> next_dlclose{"dlclose"};

}  // namespace platform

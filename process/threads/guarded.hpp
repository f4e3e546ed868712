#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <new>

#include "process/threads/thread.hpp"

namespace process {

// The one object of type T, made on first use and never destroyed, with its lock held. No thread is parked
// while it holds the lock, so a restored process finds it free. This is for the state of interposers, which
// are handed no object of ours.
template <class T>
class [[nodiscard]] Guarded {
 public:
  T* operator->() const { return &instance(); }
  T& operator*() const { return instance(); }

  // For the snapshot, which has one thread.
  static const T* if_made() { return object_; }

 private:
  static T& instance() {
    if (object_ == nullptr) object_ = new (storage_.data()) T;
    return *object_;
  }

  alignas(T) static constinit inline std::array<std::byte, sizeof(T)> storage_{};
  static constinit inline T* object_ = nullptr;
  static constinit inline std::mutex mutex_;

  NoParking no_parking_;
  std::lock_guard<std::mutex> lock_{mutex_};
};

}  // namespace process

// Virtual handles: an index into one flat table for each kind of object.
//
// Invariant: the application holds only predefined handles, which keep their values over a restart, and
// virtual ones. A virtual handle is a value that no real one has: a pointer with the family's mark, or an int
// that MPICH would call invalid and that is none of its nulls. It also carries its kind, so a handle of the
// wrong kind is not found.
//
// Objects never move, and a table that has been outgrown is kept, so find() needs no lock. Everything else
// needs the layer's lock (call.hpp). A freed slot is reused first, so memory follows the live objects.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

#include "handles/failure.hpp"

namespace handles {

enum class Kind : std::uint32_t {
  Comm = 1,
  Group,
  Datatype,
  File,
  Errhandler,
  Op,
  Info,
  Win,
  Keyval,
  Message,
  Request,
  Session
};

// T derives from this. When its last reference goes, T::unreferenced() runs; by default that destroys it.
template <class T, class H, Kind K>
class Object {
 public:
  using Handle = H;

  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  static bool is_virtual(H handle) {
    if constexpr (std::is_pointer_v<H>) {
      return (reinterpret_cast<std::uintptr_t>(handle) & backend::Home::kVirtualMask) ==
             backend::Home::kVirtualMark;
    } else {
      return (static_cast<std::uint32_t>(handle) & kIntMarkBits) == kIntMark;
    }
  }

  // Null for a predefined, freed or wrong handle.
  static T* find(H handle) { return find_index(index_of(handle)); }

  static T* find_index(std::uintptr_t index) {
    if (index >= table_.size.load(std::memory_order_acquire)) return nullptr;
    return table_.slots.load(std::memory_order_relaxed)[index];
  }

  // Whether create() needs no memory.
  static bool has_vacancy() { return table_.vacant != nullptr; }

  // As find(), for a loop that creates no object: the table is looked at once.
  class Finder {
   public:
    T* find(H handle) const {
      const std::uintptr_t index = index_of(handle);
      return index < size_ ? slots_[index] : nullptr;
    }

   private:
    std::uint32_t size_ = table_.size.load(std::memory_order_acquire);
    T* const* slots_ = table_.slots.load(std::memory_order_relaxed);
  };

  // The caller owns the first reference.
  template <class... Args>
  static T& create(Args&&... args) {
    if (table_.vacant == nullptr) [[unlikely]]
      grow();
    Vacancy* const place = table_.vacant;
    const std::uint32_t index = place->index;
    table_.vacant = place->next;
    T* const object = new (place) T(std::forward<Args>(args)...);
    object->index_ = index;
    table_.slots.load(std::memory_order_relaxed)[index] = object;
    return *object;
  }

  // `visit` may create and destroy objects.
  template <class Visit>
  static void for_each(Visit visit) {
    for (std::uint32_t index = 0; index < table_.size.load(std::memory_order_relaxed); ++index) {
      if (T* object = find_index(index)) visit(*object);
    }
  }

  static H handle_at(std::uint32_t index) {
    if constexpr (std::is_pointer_v<H>) {
      return reinterpret_cast<H>(std::uintptr_t{index} << kPointerShift | kPointerTag);
    } else {
      return static_cast<H>(kIntTag | index);
    }
  }
  H handle() const { return handle_at(index_); }
  std::uint32_t index() const { return index_; }

  void retain() { ++references_; }
  void release() {
    if (--references_ == 0) [[unlikely]]
      static_cast<T*>(this)->unreferenced();
  }

  // Drops the reference that the application's handle stands for. A second free is the error `code`.
  void free_handle(int code) {
    if (handle_freed_) fail(code);
    handle_freed_ = true;
    release();
  }
  bool handle_freed() const { return handle_freed_; }
  bool is_shared() const { return references_ > 1; }

  void unreferenced() { destroy(); }

  void destroy() {
    const std::uint32_t index = index_;
    T* const object = static_cast<T*>(this);
    table_.slots.load(std::memory_order_relaxed)[index] = nullptr;
    object->~T();
    table_.vacant = new (object) Vacancy{table_.vacant, index};
  }

 protected:
  Object() = default;
  ~Object() = default;

 private:
  struct Vacancy {
    Vacancy* next;
    std::uint32_t index;
  };

  // From the top: two zeros, four bits of kind, the mark, and the index.
  static constexpr std::uint32_t kIndexBits = 25;
  static constexpr std::uint32_t kIntMark = 1U << kIndexBits;
  static constexpr std::uint32_t kIntMarkBits = 0xC0000000 | kIntMark;
  static constexpr std::uint32_t kIntTag = kIntMark | static_cast<std::uint32_t>(K) << (kIndexBits + 1);
  static constexpr int kPointerShift = 5;
  static constexpr std::uintptr_t kPointerTag =
      static_cast<std::uintptr_t>(K) << 1 | backend::Home::kVirtualMark;
  static constexpr std::uint32_t kBatch = 64;

  // Beyond the table unless the tag is right.
  static std::uintptr_t index_of(H handle) {
    if constexpr (std::is_pointer_v<H>) {
      return std::rotr(reinterpret_cast<std::uintptr_t>(handle) ^ kPointerTag, kPointerShift);
    } else {
      return static_cast<std::uint32_t>(handle) ^ kIntTag;
    }
  }

  [[gnu::noinline]] static void grow() {
    const std::uint32_t size = table_.size.load(std::memory_order_relaxed);
    if (size == 1U << kIndexBits) fail(MPI_ERR_NO_MEM);
    if (size == table_.capacity) {
      const std::uint32_t capacity = std::max(kBatch, 2 * size);
      T** const wider = new T*[capacity]();
      std::copy_n(table_.slots.load(std::memory_order_relaxed), size, wider);
      table_.slots.store(wider, std::memory_order_release);
      table_.capacity = capacity;
    }
    T* const batch = static_cast<T*>(::operator new(kBatch * sizeof(T)));
    for (std::uint32_t i = kBatch; i-- > 0;) table_.vacant = new (batch + i) Vacancy{table_.vacant, size + i};
    table_.size.store(size + kBatch, std::memory_order_release);
  }

  // Interposer state: each call finds its handles here. Its members start as zeros.
  struct Table {
    std::atomic<T**> slots;
    std::atomic<std::uint32_t> size;
    std::uint32_t capacity;
    Vacancy* vacant;
  };
  static inline constinit Table table_{};

  std::uint32_t index_ = 0;
  std::uint32_t references_ = 1;
  bool handle_freed_ = false;
};

// A counted reference, or null.
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) : object_(object) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  // Takes over a reference that the caller owns, such as the one from create().
  static Ref adopt(T& object) {
    Ref ref;
    ref.object_ = &object;
    return ref;
  }
  // The opposite: the reference now belongs to the caller, or to the handle that it gives the application.
  T& disown() { return *std::exchange(object_, nullptr); }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

// The real handle for one of the application's. An argument that MPI ignores may hold anything, so a wrong
// handle becomes the null one, and MPI complains if it matters.
template <class T>
typename T::Handle real_of(typename T::Handle handle) {
  if (!T::is_virtual(handle)) [[likely]]
    return handle;
  const T* object = T::find(handle);
  return object != nullptr ? object->real : T::null();
}

}  // namespace handles

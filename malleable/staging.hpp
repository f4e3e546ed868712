// Memory for the packed copy of an array. Its pages are there from the start, so a commit only copies.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstring>
#include <new>
#include <span>

namespace malleable {

class Staging {
 public:
  explicit Staging(std::size_t size) {
    if (size == 0) return;
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    ::madvise(start, size, MADV_HUGEPAGE);
    std::memset(start, 0, size);
    bytes_ = {static_cast<std::byte*>(start), size};
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
  }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace malleable

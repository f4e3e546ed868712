// A message's data as plain bytes, of any length. They hold nothing that is private to one MPI.
#pragma once

#include <array>
#include <cstddef>

#include "drain/requests/request.hpp"

namespace drain {

class Bytes {
 public:
  explicit Bytes(MPI_Count size)
      : size_(size), memory_(is_small() ? small_.data() : pool()->allocate(size)) {}
  // A packed copy of `data`.
  explicit Bytes(const Data& data);
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() {
    if (!is_small()) pool()->deallocate(memory_, size_);
  }

  MPI_Count size() const { return size_; }
  void* memory() const { return memory_; }

  // Does what receiving the bytes into `data` would, truncation and partly filled elements included. Returns
  // the error code.
  int unpack(const Data& data, MPI_Status* status) const;

 private:
  bool is_small() const { return size_ <= std::ssize(small_); }

  // Spares a short message an allocation.
  std::array<std::byte, sizeof(double)> small_{};
  MPI_Count size_;
  void* memory_;
};

MPI_Count packed_size(const Data& data);

// Copies between any two layouts, by sending this rank a message. Returns the receive's error code.
int copy_between(const Data& from, const Data& to, MPI_Status* status);

// The count and the real type with which to send or receive `bytes`. MPI keeps a type that a request uses, so
// this need only outlive the call that starts one.
class Packed {
 public:
  explicit Packed(const Bytes& bytes);
  Packed(const Packed&) = delete;
  Packed& operator=(const Packed&) = delete;
  ~Packed();

  int count = 1;
  MPI_Datatype type = MPI_PACKED;
};

}  // namespace drain

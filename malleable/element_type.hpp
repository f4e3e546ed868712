// An array's datatype, in terms that mean the same under every MPI.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace malleable {

class ElementType {
 public:
  // Keeps a duplicate of `type`. Throws Failure.
  explicit ElementType(MPI_Datatype type);
  ElementType(const ElementType&) = delete;
  ElementType& operator=(const ElementType&) = delete;
  ~ElementType() { MPI_Type_free(&type_); }

  std::int64_t size() const { return size_; }
  // Equal for types that hold the same sequence of basic values, however they are built and spaced.
  std::uint64_t signature() const { return signature_; }
  // Its displacements may be addresses, for a buffer of MPI_BOTTOM. Nothing is mapped below 64 KiB.
  bool may_be_absolute() const { return lower_bound_ >= 0x10000; }

  // `packed` holds whole elements with no gaps.
  void pack(const void* buffer, std::span<std::byte> packed) const;
  void unpack(std::span<const std::byte> packed, void* buffer) const;

 private:
  bool packs_unchanged() const;
  template <class Move>
  void in_batches(std::size_t bytes, Move move) const;

  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  MPI_Count size_ = 0;
  MPI_Count extent_ = 0;
  MPI_Count lower_bound_ = 0;
  std::uint64_t signature_ = 0;
  bool dense_ = false;
};

}  // namespace malleable

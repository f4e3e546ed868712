// Copies of what a collective reads, for issuing it again after a restart. The layer's lock guards them.
#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "drain/requests/request.hpp"
#include "handles/datatype.hpp"
#include "process/mpi_half/device_memory.hpp"

namespace drain {

namespace detail {
struct KnownExtent {
  MPI_Datatype type;
  std::size_t bytes;
};
// Interposer state: of the predefined types that were used last.
extern constinit std::array<KnownExtent, 32> known_extents __attribute__((visibility("hidden")));

inline KnownExtent& known_extent(MPI_Datatype type) {
  const auto bits = (std::uintptr_t)type;  // NOLINT(google-readability-casting): an int or a pointer
  return known_extents[(bits ^ bits >> 9) % known_extents.size()];
}
std::size_t ask_element_size(MPI_Datatype type);
}  // namespace detail

// What one element takes in a copy: a predefined type's extent, or the data of a derived one. 0 if the type
// is invalid.
inline std::size_t element_size(MPI_Datatype type) {
  const detail::KnownExtent& known = detail::known_extent(type);
  return known.type == type ? known.bytes : detail::ask_element_size(type);
}

// `bytes` is the count times element_size(). False if the data cannot be read.
bool copy_out(const Data& data, std::byte* to, std::size_t bytes);

// For the shortcuts, whose types are predefined. 0 where element_size() would have to ask MPI.
inline std::size_t known_element_size(MPI_Datatype type) {
  const detail::KnownExtent& known = detail::known_extent(type);
  return known.type == type ? known.bytes : 0;
}

inline constexpr std::size_t kFewBytes = 64;

inline bool can_copy_few(const void* from, std::size_t bytes) {
  return bytes - 1 < kFewBytes && from != nullptr &&
         !process::may_have_device_memory.load(std::memory_order_relaxed);
}

inline void copy_few(std::byte* to, const void* from, std::size_t bytes) {
  if (bytes == sizeof(double)) [[likely]] {
    std::memcpy(to, from, sizeof(double));
  } else {
    std::memcpy(to, from, bytes);
  }
}

// Of the input of a call in place.
class InputCopy {
 public:
  explicit InputCopy(const Data& input) : input_(input) {
    if (input.count <= 0) return;
    bytes_ =
        static_cast<std::size_t>(std::min<MPI_Count>(input.count, kLargest + 1)) * element_size(input.type);
    is_whole_ = bytes_ <= small_.size() ? copy_out(input, small_.data(), bytes_) : take_large();
  }
  InputCopy(const InputCopy&) = delete;
  InputCopy& operator=(const InputCopy&) = delete;
  ~InputCopy() {
    if (large_.capacity() != 0) [[unlikely]]
      spare_large();
  }

  bool is_whole() const { return is_whole_; }
  void put_back() const;

 private:
  static constexpr MPI_Count kLargest = 1 << 20;

  bool take_large();
  void spare_large();

  Data input_;
  std::size_t bytes_ = 0;
  bool is_whole_ = true;
  std::vector<std::byte> large_;
  std::array<std::byte, kFewBytes> small_;
};

}  // namespace drain

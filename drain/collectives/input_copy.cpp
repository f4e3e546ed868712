#include "drain/collectives/input_copy.hpp"

#include "base/immortal.hpp"
#include "handles/world.hpp"

namespace drain {
namespace {

using handles::Datatype;

// Interposer state: the memory of copies that have ended, so that the next call allocates none.
std::vector<std::vector<std::byte>>& spare_copies() {
  return base::immortal<std::vector<std::vector<std::byte>>, InputCopy>();
}

}  // namespace

constinit std::array<detail::KnownExtent, 32> detail::known_extents{};

std::size_t detail::ask_element_size(MPI_Datatype type) {
  MPI_Count lower_bound = 0;
  MPI_Count bytes = 0;
  if (Datatype::is_virtual(type)) {
    return mpi.Type_size_x(handles::real_of<Datatype>(type), &bytes) == MPI_SUCCESS ? bytes : 0;
  }
  if (type == MPI_DATATYPE_NULL || mpi.Type_get_extent_x(type, &lower_bound, &bytes) != MPI_SUCCESS) return 0;
  known_extent(type) = {type, static_cast<std::size_t>(bytes)};
  return bytes;
}

bool copy_out(const Data& data, std::byte* to, std::size_t bytes) {
  if (bytes == 0) return true;
  if (process::may_have_device_memory.load(std::memory_order_relaxed)) return false;
  if (!Datatype::is_virtual(data.type))
    return data.buffer != nullptr && std::memcpy(to, data.buffer, bytes) == to;
  int position = 0;
  return mpi.Pack(data.buffer, static_cast<int>(data.count), handles::real_of<Datatype>(data.type), to,
                  static_cast<int>(bytes), &position, handles::world.private_comm) == MPI_SUCCESS;
}

bool InputCopy::take_large() {
  if (bytes_ > kLargest) return false;
  if (!spare_copies().empty()) {
    large_ = std::move(spare_copies().back());
    spare_copies().pop_back();
  }
  if (large_.size() < bytes_) large_.resize(bytes_);
  return copy_out(input_, large_.data(), bytes_);
}

void InputCopy::spare_large() { spare_copies().push_back(std::move(large_)); }

void InputCopy::put_back() const {
  if (bytes_ == 0) return;
  const std::byte* const copy = bytes_ <= small_.size() ? small_.data() : large_.data();
  if (!Datatype::is_virtual(input_.type)) {
    std::memcpy(input_.buffer, copy, bytes_);
    return;
  }
  int position = 0;
  check(mpi.Unpack(copy, static_cast<int>(bytes_), &position, input_.buffer, static_cast<int>(input_.count),
                   handles::real_of<Datatype>(input_.type), handles::world.private_comm));
}

}  // namespace drain

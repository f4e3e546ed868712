#include "drain/messages/bytes.hpp"

#include <array>
#include <climits>
#include <cstring>

#include "drain/messages/native.hpp"
#include "process/mpi_half/device_memory.hpp"

namespace drain {
namespace {

// Whether `size` packed bytes are whole elements, and lie in `data` just as they are.
bool is_laid_out_as_packed(const Data& data, MPI_Count room, MPI_Count size) {
  if (handles::Datatype::is_virtual(data.type) || data.buffer == nullptr || room == 0) return false;
  if (process::may_have_device_memory) return false;  // only MPI can copy there
  MPI_Aint lower_bound = 0;
  MPI_Aint extent = 0;
  check(mpi.Type_get_extent(data.type, &lower_bound, &extent));
  return lower_bound == 0 && extent * data.count == room && size % extent == 0;
}

}  // namespace

int copy_between(const Data& from, const Data& to, MPI_Status* status) {
  const Peer self{handles::world.rank, 0};
  std::array<MPI_Request, 2> requests{};
  check(native::receive(to, self, handles::world.private_comm, &requests[0]));
  if (const int code = native::send(from, self, handles::world.private_comm, &requests[1]);
      code != MPI_SUCCESS) {
    mpi.Cancel(&requests[0]);
    mpi.Wait(&requests[0], MPI_STATUS_IGNORE);
    return code;
  }
  const int code = mpi.Wait(&requests[0], status);
  mpi.Wait(&requests[1], MPI_STATUS_IGNORE);
  return code;
}

MPI_Count packed_size(const Data& data) {
  if (data.count < 0) fail(MPI_ERR_COUNT);
  MPI_Count element = 0;
  check(mpi.Type_size_x(native::type_of(data), &element));
  return element * data.count;
}

Bytes::Bytes(const Data& data) : Bytes(packed_size(data)) {
  if (size_ == 0) return;
  if (size_ <= INT_MAX && data.buffer != MPI_BOTTOM) {
    int position = 0;
    check(mpi.Pack(data.buffer, static_cast<int>(data.count), native::type_of(data), memory_,
                   static_cast<int>(size_), &position, handles::world.private_comm));
    return;
  }
  const Packed packed(*this);
  check(copy_between(data, {memory_, packed.count, packed.type}, MPI_STATUS_IGNORE));
}

int Bytes::unpack(const Data& data, MPI_Status* status) const {
  const MPI_Count room = packed_size(data);
  // Open MPI does not report that it has truncated a message which a rank sent to itself.
  if (room < size_) {
    const Bytes fitting(room);
    std::memcpy(fitting.memory_, memory_, room);
    const int code = fitting.unpack(data, status);
    return code != MPI_SUCCESS ? code : MPI_ERR_TRUNCATE;
  }
  if (is_laid_out_as_packed(data, room, size_)) {
    std::memcpy(data.buffer, memory_, size_);
    return status == MPI_STATUS_IGNORE ? MPI_SUCCESS : mpi.Status_set_elements_x(status, MPI_BYTE, size_);
  }
  const Packed packed(*this);
  return copy_between({memory_, packed.count, packed.type}, data, status);
}

Packed::Packed(const Bytes& bytes) {
  if (bytes.size() <= INT_MAX) {
    count = static_cast<int>(bytes.size());
    return;
  }
  constexpr int kBlock = 1 << 30;
  const std::array lengths{static_cast<int>(bytes.size() / kBlock), static_cast<int>(bytes.size() % kBlock)};
  const std::array<MPI_Aint, 2> offsets{0, static_cast<MPI_Aint>(bytes.size() - lengths[1])};
  std::array<MPI_Datatype, 2> parts{MPI_DATATYPE_NULL, MPI_PACKED};
  check(mpi.Type_contiguous(kBlock, MPI_PACKED, parts.data()));
  check(mpi.Type_create_struct(2, lengths.data(), offsets.data(), parts.data(), &type));
  check(mpi.Type_free(parts.data()));
  check(mpi.Type_commit(&type));
}

Packed::~Packed() {
  if (type != MPI_PACKED) mpi.Type_free(&type);
}

}  // namespace drain

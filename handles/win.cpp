#include "handles/win.hpp"

namespace handles {

void* Win::predefined_attribute(int keyval) {
  size_ = data->part_of(comm->rank).size;
  unit_ = static_cast<int>(data->part_of(comm->rank).unit);
  flavor_ = data->flavor;
  if (keyval == MPI_WIN_SIZE) return &size_;
  if (keyval == MPI_WIN_DISP_UNIT) return &unit_;
  if (keyval == MPI_WIN_CREATE_FLAVOR) return &flavor_;
  return keyval == MPI_WIN_MODEL ? &model_ : nullptr;
}

}  // namespace handles

#include "pmpi/entry/effects.hpp"

#include "handles/datatype.hpp"

namespace pmpi::effects {

using backend::mpi;

bool is_large(MPI_Count count, Type type) {
  constexpr MPI_Count kLargeBytes = 256 << 10;
  MPI_Count element = 0;
  return mpi.Type_size_x(handles::real_of<handles::Datatype>(type), &element) == MPI_SUCCESS &&
         count * element > kLargeBytes;
}

drain::Data piece_of(void* buffer, MPI_Count displacement, MPI_Count count, Type type) {
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  mpi.Type_get_extent_x(handles::real_of<handles::Datatype>(type), &lower_bound, &extent);
  const bool is_missing = buffer == nullptr && !handles::Datatype::is_virtual(type);
  return {is_missing ? nullptr : static_cast<char*>(buffer) + displacement * extent, count, type};
}

}  // namespace pmpi::effects

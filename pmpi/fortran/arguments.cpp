#include "pmpi/fortran/arguments.hpp"

#ifdef OPEN_MPI

// The common blocks, which belong to the executable. An Open MPI built without Fortran has none.
extern "C" __attribute__((weak, visibility("default"))) MPI_Fint mpi_fortran_bottom_, mpi_fortran_in_place_;

#else

// MPICH's bindings set these once, and compare with them before and after a call. Defined here, they outlive
// the reset of MPICH's own data at a restart.
extern "C" {
__attribute__((visibility("default"))) MPI_Fint* MPI_F_STATUS_IGNORE = nullptr;
__attribute__((visibility("default"))) MPI_Fint* MPI_F_STATUSES_IGNORE = nullptr;
}

#endif

namespace pmpi::fortran {

std::string Text::trimmed() const {
  const std::string_view text(field_.data(), field_.size());
  const std::size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

void Text::assign(std::string_view text) const {
  std::ranges::fill(field_.subspan(text.copy(field_.data(), field_.size())), ' ');
}

#ifdef OPEN_MPI

void* buffer(void* argument) {
  if (argument == nullptr || argument == &mpi_fortran_bottom_) return MPI_BOTTOM;
  return argument == &mpi_fortran_in_place_ ? MPI_IN_PLACE : argument;
}

// A status has the same layout in both languages.
MPI_Status* statuses(void* argument) {
  const bool ignored = argument == MPI_F_STATUS_IGNORE || argument == MPI_F_STATUSES_IGNORE;
  return ignored ? MPI_STATUS_IGNORE : static_cast<MPI_Status*>(argument);
}

int extent_of(const void* comm, void* send_buffer, int (Extent::*length)() const) {
  const auto handle = to_c<MPI_Comm>(comm);
  try {
    const Call call;
    return (Extent{Comm::at(handle), 0, buffer(send_buffer)}.*length)();
  } catch (const handles::Failure&) {
    return 0;
  }
}

#endif

}  // namespace pmpi::fortran

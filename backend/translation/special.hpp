// The functions whose translation cannot be generated. Each stands in for the function of its name.
#pragma once

#include "backend/mpi.hpp"

namespace translation {

// Makes a function of the table return MPI_ERR_UNSUPPORTED_OPERATION, which the layer raises by its name.
template <class Function>
void refuse(Function*& function) {
  int (*const refusal)() = [] { return int{MPI_ERR_UNSUPPORTED_OPERATION}; };
  function = reinterpret_cast<Function*>(reinterpret_cast<void*>(refusal));
}

// Generated: points `table` at the translation of each function that the guest has, and the rest at a
// refusal.
void fill_with_translations(backend::Functions& table);

// Overrides some of them.
void add_special_translations(backend::Functions& table);

// While the home MPI is still initialised: learns what Fortran calls its predefined handles.
void note_fortran_handles();

}  // namespace translation

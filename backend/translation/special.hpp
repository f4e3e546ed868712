// The functions whose translation cannot be generated. Each stands in for the function of its name.
#pragma once

#include "backend/mpi.hpp"

namespace translation {

template <int Result, class Function>
void answer_always(Function*& function) {
  int (*const answer)() = [] { return Result; };
  function = reinterpret_cast<Function*>(reinterpret_cast<void*>(answer));
}

// Makes a function of the table return MPI_ERR_UNSUPPORTED_OPERATION, which the layer raises by its name.
template <class Function>
void refuse(Function*& function) {
  answer_always<MPI_ERR_UNSUPPORTED_OPERATION>(function);
}

// Generated: points `table` at the translation of each function that the guest has, and the rest at a
// refusal.
void fill_with_translations(backend::Functions& table);

// Overrides some of them.
void add_special_translations(backend::Functions& table);

// These make functions with large counts of those with ints. The first is generated.
void narrow_missing_functions(backend::Functions& table);
enum class Replace { Missing, All };
void add_large_type_queries(backend::Functions& table, Replace replace);

// While the home MPI is still initialised: learns what Fortran calls its predefined handles.
void save_fortran_handles();

}  // namespace translation

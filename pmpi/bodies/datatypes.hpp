// Datatypes, reduction functions and info objects: what the generated wrappers cannot do for them.
#pragma once

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

void Type_commit(MPI_Datatype* type);
void Type_dup(MPI_Datatype type, MPI_Datatype* copy);
void Type_free(MPI_Datatype* type);
void Type_get_name(MPI_Datatype type, char* name, int* length);
void Type_set_name(MPI_Datatype type, const char* name);
void Type_get_contents(MPI_Datatype type, int most_integers, int most_addresses, int most_types,
                       int* integers, MPI_Aint* addresses, MPI_Datatype* types);
#ifdef CKPT_HAS_Type_get_contents_c
void Type_get_contents(MPI_Datatype type, MPI_Count most_integers, MPI_Count most_addresses,
                       MPI_Count most_counts, MPI_Count most_types, int* integers, MPI_Aint* addresses,
                       MPI_Count* counts, MPI_Datatype* types);
#endif

// `Length` is int, or MPI_Count for the large-count form.
template <class Length>
void Op_create(void (*function)(void*, void*, Length*, MPI_Datatype*), int commutes, MPI_Op* op) {
  const auto invoke = [](void (*code)(), void* in, void* inout, MPI_Count count, MPI_Datatype type) {
    auto length = static_cast<Length>(count);
    reinterpret_cast<decltype(function)>(code)(in, inout, &length, &type);
  };
  required(op) = handles::Op::make({invoke, reinterpret_cast<void (*)()>(function)}, commutes != 0);
}
void Op_free(MPI_Op* op);

void Info_free(MPI_Info* info);

}  // namespace pmpi::body

// The Fortran calls that differ from C's by more than the form of their arguments. Each is called outside the
// layer, with C's handles, and returns the error code.
#pragma once

#include "pmpi/fortran/arguments.hpp"

namespace pmpi::fortran {

// Runs `body` as a C entry point would. An error goes to the handler of `culprit`.
template <class T = Comm, class Body>
int in_layer(const char* function, Body body, typename T::Handle culprit = T::null()) {
  Fault fault;
  try {
    const Call call;
    body();
    return MPI_SUCCESS;
  } catch (const std::exception& error) {
    fault = fault_of(error);
  }
  return raise<T>(fault, function, culprit);
}

// ---- attributes.cpp. MPI-1's calls have INTEGER values, the others INTEGER(KIND=MPI_ADDRESS_KIND) ----

int Keyval_create(Reference copy, Reference remove, int* keyval, MPI_Fint* state);
int Attr_get(MPI_Comm comm, int keyval, MPI_Fint* value, int* flag);
int Attr_put(MPI_Comm comm, int keyval, const MPI_Fint* value);

int Comm_create_keyval(Reference copy, Reference remove, int* keyval, MPI_Aint* state);
int Comm_get_attr(MPI_Comm comm, int keyval, MPI_Aint* value, int* flag);
int Comm_set_attr(MPI_Comm comm, int keyval, const MPI_Aint* value);

int Type_create_keyval(Reference copy, Reference remove, int* keyval, MPI_Aint* state);
int Type_get_attr(MPI_Datatype type, int keyval, MPI_Aint* value, int* flag);
int Type_set_attr(MPI_Datatype type, int keyval, const MPI_Aint* value);

int Win_create_keyval(Reference copy, Reference remove, int* keyval, MPI_Aint* state);
int Win_get_attr(MPI_Win win, int keyval, MPI_Aint* value, int* flag);
int Win_set_attr(MPI_Win win, int keyval, const MPI_Aint* value);

// ---- callbacks.cpp ----

using ErrorHandler = void(MPI_Fint* handle, MPI_Fint* code);
int Comm_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler);
int Win_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler);
int File_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler);
#ifdef CKPT_HAS_Session_init
int Session_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler);
#endif

int Op_create(void (*function)(), int commutes, MPI_Op* op);

using QueryFunction = void(MPI_Aint* state, MPI_Status* status, MPI_Fint* code);
using FreeFunction = void(MPI_Aint* state, MPI_Fint* code);
using CancelFunction = void(MPI_Aint* state, MPI_Fint* complete, MPI_Fint* code);
int Grequest_start(QueryFunction* query, FreeFunction* free, CancelFunction* cancel, MPI_Aint* state,
                   MPI_Request* request);

// ---- bodies.cpp ----

int Init();
int Init_thread(int wanted, int* provided);

// Indices count from 1.
int Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status);
int Testany(int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status);
int Waitsome(int count, MPI_Request* requests, int* found, int* indices, MPI_Status* statuses);
int Testsome(int count, MPI_Request* requests, int* found, int* indices, MPI_Status* statuses);

int Info_get(MPI_Info info, Text key, int length, Text value, int* flag);
int Info_get_nthkey(MPI_Info info, int index, Text key);
int Info_get_string(MPI_Info info, Text key, int* length, Text value, int* flag);

}  // namespace pmpi::fortran

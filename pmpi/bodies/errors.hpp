// Error handlers and error codes, as C sees them.
#pragma once

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

template <class Handle>
void create_errhandler(handles::Kind kind, void (*function)(Handle*, int*, ...), MPI_Errhandler* errhandler) {
  if (function == nullptr) fail(MPI_ERR_ARG);
  // Open MPI's own handlers read two more arguments.
  const auto call = [=](void* handle, int* code) {
    function(static_cast<Handle*>(handle), code, "", nullptr);
  };
  MPI_Errhandler& handle = required(errhandler);
  handles::Errhandler& made = handles::Errhandler::create(kind, call);
  made.c_function = reinterpret_cast<void (*)()>(function);
  handle = made.handle();
}

void Comm_create_errhandler(auto... arguments) {
  create_errhandler<MPI_Comm>(handles::Kind::Comm, arguments...);
}
inline void Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* errhandler) {
  required(errhandler) = Comm::even_unfinished(comm).errhandler.get();
}
inline void Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler) {
  Comm::even_unfinished(comm).errhandler.set(errhandler, handles::Kind::Comm);
}
inline void Comm_call_errhandler(MPI_Comm comm, int code) {
  invoke_handler(Comm::even_unfinished(comm).errhandler, comm, code, "MPI_Comm_call_errhandler");
}
void Errhandler_free(MPI_Errhandler* errhandler);

void Add_error_class(int* error_class);
void Add_error_code(int error_class, int* code);
void Add_error_string(int code, const char* text);
void Remove_error_code(int code);
inline void Remove_error_string(int code) { Add_error_string(code, ""); }
void Error_class(int code, int* error_class);
void Error_string(int code, char* text, int* length);

}  // namespace pmpi::body

// Error handlers, reductions and generalized requests whose procedures are Fortran's.
#include "drain/requests/generalized.hpp"
#include "pmpi/fortran/bodies.hpp"

namespace pmpi::fortran {
namespace {

using handles::Kind;

template <class Handle>
int create_errhandler(const char* function, Kind kind, ErrorHandler* handler, MPI_Errhandler* errhandler) {
  const auto call = [handler](void* handle, int* code) {
    MPI_Fint number = to_number(*static_cast<Handle*>(handle));
    handler(&number, code);
  };
  return in_layer(function, [&] { *errhandler = handles::Errhandler::create(kind, call).handle(); });
}

void reduce(void (*code)(), void* in, void* inout, MPI_Count count, MPI_Datatype type) {
  auto length = static_cast<MPI_Fint>(count);
  MPI_Fint number = to_number(type);
  reinterpret_cast<void (*)(void*, void*, MPI_Fint*, MPI_Fint*)>(code)(in, inout, &length, &number);
}

template <class Procedure, class... Arguments>
int error_of(Procedure* procedure, Arguments... arguments) {
  MPI_Fint code = MPI_SUCCESS;
  procedure(arguments..., &code);
  return code;
}

}  // namespace

int Comm_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler) {
  return create_errhandler<MPI_Comm>("MPI_Comm_create_errhandler", Kind::Comm, handler, errhandler);
}

int Win_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler) {
  return create_errhandler<MPI_Win>("MPI_Win_create_errhandler", Kind::Win, handler, errhandler);
}

int File_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler) {
  return create_errhandler<MPI_File>("MPI_File_create_errhandler", Kind::File, handler, errhandler);
}

#ifdef CKPT_HAS_Session_init
int Session_create_errhandler(ErrorHandler* handler, MPI_Errhandler* errhandler) {
  return create_errhandler<MPI_Session>("MPI_Session_create_errhandler", Kind::Session, handler, errhandler);
}
#endif

int Op_create(void (*function)(), int commutes, MPI_Op* op) {
  return in_layer("MPI_Op_create", [&] { *op = handles::Op::make({reduce, function}, commutes != 0); });
}

// As in both MPIs, the procedures get the program's own variable as their state.
int Grequest_start(QueryFunction* query, FreeFunction* free, CancelFunction* cancel, MPI_Aint* state,
                   MPI_Request* request) {
  return in_layer("MPI_Grequest_start", [&] {
    drain::GeneralizedCallbacks callbacks;
    callbacks.query = [=](MPI_Status* status) { return error_of(query, state, status); };
    callbacks.free = [=] { return error_of(free, state); };
    callbacks.cancel = [=](bool complete) {
      MPI_Fint logical = complete ? 1 : 0;
      return error_of(cancel, state, &logical);
    };
    *request = hand_out(drain::start_generalized(std::move(callbacks)));
  });
}

}  // namespace pmpi::fortran

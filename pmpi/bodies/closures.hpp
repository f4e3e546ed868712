// MPICH 5's callbacks with a state of their own, on which its C++ bindings are built.
#pragma once

#include "pmpi/entry/entry.hpp"

#ifdef CKPT_HAS_X_Op_create_x

namespace pmpi::body {

template <class Handle>
void create_closure(handles::Kind kind, void (*function)(Handle, int, void*),
                    MPIX_Destructor_function* destroy, void* state, MPI_Errhandler* errhandler) {
  MPI_Errhandler& made = required(errhandler);
  const std::shared_ptr<void> owned(state, [destroy](void* released) {
    if (destroy != nullptr) destroy(released);
  });
  const auto call = [=](void* handle, int* code) {
    function(*static_cast<Handle*>(handle), *code, owned.get());
  };
  made = handles::Errhandler::create(kind, call).handle();
}

void X_Comm_create_errhandler_x(auto... arguments) { create_closure(handles::Kind::Comm, arguments...); }
void X_File_create_errhandler_x(auto... arguments) { create_closure(handles::Kind::File, arguments...); }
void X_Win_create_errhandler_x(auto... arguments) { create_closure(handles::Kind::Win, arguments...); }
void X_Session_create_errhandler_x(auto... arguments) {
  create_closure(handles::Kind::Session, arguments...);
}

// The state is never destroyed: MPI may be reducing with it after the program has freed the operation.
inline void X_Op_create_x(MPIX_User_function_x* function, MPIX_Destructor_function*, int commutes,
                          void* state, MPI_Op* op) {
  using Closure = std::pair<MPIX_User_function_x*, void*>;
  const auto invoke = [](void (*code)(), void* in, void* inout, MPI_Count length, MPI_Datatype type) {
    const auto& [reduce, its_state] = *reinterpret_cast<Closure*>(code);
    reduce(in, inout, length, type, its_state);
  };
  required(op) =
      handles::Op::make({invoke, reinterpret_cast<void (*)()>(new Closure(function, state))}, commutes != 0);
}

}  // namespace pmpi::body

#endif

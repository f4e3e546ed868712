// The C++ bindings that MPI 3 removed. They make or change objects that have callbacks through private
// functions of MPI, which would crash on a virtual handle. These stand in for those functions.
#include <dlfcn.h>

#include "handles/op.hpp"
#include "pmpi/entry.hpp"

namespace {

using Code = void (*)();

// The bindings have no way to report a failure here.
template <class Object, class Change>
void change(typename Object::Handle handle, const char* function, Change change_it) {
  const handles::Call call;
  try {
    if (Object* const object = Object::find(handle)) change_it(*object);
  } catch (const std::exception& error) {
    pmpi::abort_job(pmpi::fault_of(error).code, function);
  }
}

// The bindings have one function through which they call every reduction.
constinit Code call_reduction = nullptr;

}  // namespace

#ifdef OPEN_MPI

namespace {

using handles::Kind;

// `dispatcher` names the function of the bindings that makes a C++ object of the handle. It is looked up from
// `caller`, since the bindings may have been loaded privately.
MPI_Errhandler make_cxx_errhandler(Kind kind, const char* dispatcher, Code function, const void* caller) {
  Dl_info bindings{};
  ::dladdr(caller, &bindings);
  void* found = ::dlsym(RTLD_DEFAULT, dispatcher);
  if (found == nullptr) found = ::dlsym(::dlopen(bindings.dli_fname, RTLD_LAZY | RTLD_NOLOAD), dispatcher);
  const auto dispatch = reinterpret_cast<void (*)(void*, int*, const char*, Code)>(found);
  const handles::Call call;
  return handles::Errhandler::create(kind,
                                     [=](void* handle, int* code) { dispatch(handle, code, "", function); })
      .handle();
}

template <class Handle>
void define_thrower(MPI_Errhandler predefined, Kind kind, void (*function)(Handle*, int*, ...)) {
  handles::define_errhandler(predefined, kind,
                             [=](void* handle, int* code) { function(static_cast<Handle*>(handle), code); });
}

}  // namespace

CKPT_EXPORT MPI_Errhandler ompi_cxx_errhandler_create_comm(Code function) {
  return make_cxx_errhandler(Kind::Comm, "ompi_mpi_cxx_comm_errhandler_invoke", function,
                             __builtin_return_address(0));
}

CKPT_EXPORT MPI_Errhandler ompi_cxx_errhandler_create_win(Code function) {
  return make_cxx_errhandler(Kind::Win, "ompi_mpi_cxx_win_errhandler_invoke", function,
                             __builtin_return_address(0));
}

CKPT_EXPORT MPI_Errhandler ompi_cxx_errhandler_create_file(Code function) {
  return make_cxx_errhandler(Kind::File, "ompi_mpi_cxx_file_errhandler_invoke", function,
                             __builtin_return_address(0));
}

CKPT_EXPORT void ompi_cxx_errhandler_set_callbacks(MPI_Errhandler predefined,
                                                   MPI_Comm_errhandler_function* on_comm,
                                                   MPI_File_errhandler_function* on_file,
                                                   MPI_Win_errhandler_function* on_win) {
  const handles::Call call;
  define_thrower(predefined, Kind::Comm, on_comm);
  define_thrower(predefined, Kind::File, on_file);
  define_thrower(predefined, Kind::Win, on_win);
}

CKPT_EXPORT int ompi_cxx_errhandler_invoke_comm(MPI_Comm comm, int code, const char* function) {
  return pmpi::raise<handles::Comm>({code}, function, comm);
}

CKPT_EXPORT int ompi_cxx_attr_create_keyval_comm(MPI_Comm_copy_attr_function* copy,
                                                 MPI_Comm_delete_attr_function* remove, int* keyval,
                                                 void* state) {
  return PMPI_Comm_create_keyval(copy, remove, keyval, state);
}

CKPT_EXPORT int ompi_cxx_attr_create_keyval_win(MPI_Win_copy_attr_function* copy,
                                                MPI_Win_delete_attr_function* remove, int* keyval,
                                                void* state) {
  return PMPI_Win_create_keyval(copy, remove, keyval, state);
}

CKPT_EXPORT int ompi_cxx_attr_create_keyval_type(MPI_Type_copy_attr_function* copy,
                                                 MPI_Type_delete_attr_function* remove, int* keyval,
                                                 void* state) {
  return PMPI_Type_create_keyval(copy, remove, keyval, state);
}

// Which class a callback's communicator has.
CKPT_EXPORT int ompi_cxx_comm_get_type(MPI_Comm comm) {
  enum { kIntracomm = 1, kIntercomm, kCartcomm, kGraphcomm };
  int inter = 0;
  int topology = MPI_UNDEFINED;
  PMPI_Comm_test_inter(comm, &inter);
  if (inter != 0) return kIntercomm;
  PMPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) return kCartcomm;
  return topology == MPI_GRAPH ? kGraphcomm : kIntracomm;
}

CKPT_EXPORT void ompi_op_set_cxx_callback(MPI_Op op, Code function) {
  const auto invoke = [](Code code, void* in, void* inout, MPI_Count count, MPI_Datatype type) {
    auto length = static_cast<int>(count);
    reinterpret_cast<void (*)(void*, void*, int*, MPI_Datatype*, Code)>(call_reduction)(in, inout, &length,
                                                                                        &type, code);
  };
  change<handles::Op>(op, "MPI::Op::Init", [&](handles::Op& object) {
    call_reduction = object.function().code;
    object.set_function({invoke, function});
  });
}

#else

CKPT_EXPORT void MPII_Op_set_cxx(MPI_Op op, Code caller) {
  const auto invoke = [](Code code, void* in, void* inout, MPI_Count count, MPI_Datatype type) {
    reinterpret_cast<void (*)(void*, void*, int, MPI_Datatype, Code)>(call_reduction)(
        in, inout, static_cast<int>(count), type, code);
  };
  change<handles::Op>(op, "MPI::Op::Init", [&](handles::Op& object) {
    call_reduction = caller;
    object.set_function({invoke, object.function().code});
  });
}

CKPT_EXPORT void MPII_Errhandler_set_cxx(MPI_Errhandler errhandler, void (*caller)(int, void*, int*, Code)) {
  change<handles::Errhandler>(errhandler, "MPI::Create_errhandler", [&](handles::Errhandler& object) {
    const int kind = object.kind == handles::Kind::Comm ? 0 : object.kind == handles::Kind::File ? 1 : 2;
    object.function = [=, code = object.c_function](void* handle, int* error) {
      caller(kind, handle, error, code);
    };
  });
}

// A proxy takes the kind of the value just before the value: 0 for a pointer.
CKPT_EXPORT void MPII_Keyval_set_proxy(int keyval,
                                       int (*copy)(Code, int, int, void*, int, void*, void**, int*),
                                       int (*remove)(Code, int, int, int, void*, void*)) {
  using handles::AttributeValue;
  change<handles::Keyval>(keyval, "MPI::Create_keyval", [&](handles::Keyval& key) {
    if (key.copy) {
      key.copy = [copy, &key](const void* handle, int number, AttributeValue& in, AttributeValue& out,
                              bool& keep) {
        void* value = nullptr;
        int flag = 0;
        const int code = copy(key.c_copy, *static_cast<const int*>(handle), number, key.c_state, 0,
                              in.for_c(), &value, &flag);
        out = AttributeValue(value);
        keep = flag != 0;
        return code;
      };
    }
    if (key.remove) {
      key.remove = [remove, &key](const void* handle, int number, AttributeValue& value) {
        return remove(key.c_remove, *static_cast<const int*>(handle), number, 0, value.for_c(), key.c_state);
      };
    }
  });
}

#endif

// The C++ bindings that MPI 3 removed. They create an object through the C API, and then tell MPI through a
// private function that its callbacks are C++. These stand in for those functions.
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

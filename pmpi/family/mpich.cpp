// The private symbols that MPICH's bindings for Fortran and C++ use.
#include "pmpi/family/cxx_bindings.hpp"
#include "pmpi/fortran/arguments.hpp"
#include "pmpi/private_symbols.hpp"

// ---- Fortran ----

// In the bindings: records where the common blocks lie, also in our MPI_F_STATUS_IGNORE.
extern "C" __attribute__((weak, visibility("default"))) void mpirinitf_();

void pmpi::adopt_private_symbols(const platform::Library& /*library*/) {}

// The bindings would see to it before they need them, but C may read MPI_F_STATUS_IGNORE sooner.
void pmpi::fortran::locate_sentinels() {
  if (mpirinitf_ != nullptr) mpirinitf_();
}

// ---- C++ ----

using namespace pmpi::cxx;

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

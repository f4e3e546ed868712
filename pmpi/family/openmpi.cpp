// The private symbols that Open MPI's bindings for Fortran and C++ use.
#include <dlfcn.h>

#include "pmpi/family/cxx_bindings.hpp"
#include "pmpi/fortran/arguments.hpp"
#include "pmpi/private_symbols.hpp"

// ---- Fortran ----

// The common blocks, which belong to the executable. An Open MPI built without Fortran has none.
extern "C" __attribute__((weak, visibility("default"))) MPI_Fint mpi_fortran_bottom_, mpi_fortran_in_place_;

// Ours hide the library's, which point to common blocks too.
void pmpi::adopt_private_symbols(const platform::Library& library) {
  const auto value_of = [&](const char* name) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address of a variable
    return library.definition(name) != nullptr ? *reinterpret_cast<MPI_Fint**>(library.address_of(name))
                                               : nullptr;
  };
  MPI_F_STATUS_IGNORE = value_of("MPI_F_STATUS_IGNORE");
  MPI_F_STATUSES_IGNORE = value_of("MPI_F_STATUSES_IGNORE");
}

namespace pmpi::fortran {

// The linker has seen to it.
void locate_sentinels() {}

void* buffer(void* argument) {
  if (argument == nullptr || argument == &mpi_fortran_bottom_) return MPI_BOTTOM;
  return argument == &mpi_fortran_in_place_ ? MPI_IN_PLACE : argument;
}

// A status has the same layout in both languages.
MPI_Status* statuses(void* argument) {
  const bool ignored = argument == MPI_F_STATUS_IGNORE || argument == MPI_F_STATUSES_IGNORE;
  return ignored ? MPI_STATUS_IGNORE : static_cast<MPI_Status*>(argument);
}

int extent_of(const void* comm, void* send_buffer, int (Extent::*length)() const) {
  const auto handle = to_c<MPI_Comm>(comm);
  try {
    const Call call;
    return (Extent{Comm::at(handle), 0, buffer(send_buffer)}.*length)();
  } catch (const handles::Failure&) {
    return 0;
  }
}

}  // namespace pmpi::fortran

// ---- C++ ----

using namespace pmpi::cxx;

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

#include "pmpi/bodies/datatypes.hpp"

#include <array>

#include "pmpi/entry/names.hpp"

namespace pmpi::body {
namespace {

using handles::Datatype;
using handles::real_of;

template <class T>
void free_object(typename T::Handle* handle, int code) {
  T* const object = T::find(required(handle));
  if (object == nullptr) fail(code);
  object->free_handle(code);
  *handle = T::null();
}

}  // namespace

void Type_commit(MPI_Datatype* type) {
  MPI_Datatype real = real_of<Datatype>(required(type));
  check(mpi.Type_commit(&real));
}

void Type_dup(MPI_Datatype type, MPI_Datatype* copy) {
  required(copy) = MPI_DATATYPE_NULL;
  MPI_Datatype real = MPI_DATATYPE_NULL;
  check(mpi.Type_dup(real_of<Datatype>(type), &real));
  auto made = Ref<Datatype>::adopt(Datatype::create(real));
  Datatype::labels(type).attributes.copy_to(&type, Datatype::labels(made->handle()).attributes);
  *copy = hand_out(std::move(made));
}

void Type_free(MPI_Datatype* type) {
  Datatype* const derived = Datatype::find(required(type));
  if (derived == nullptr) fail(MPI_ERR_TYPE);
  derived->free();
  *type = MPI_DATATYPE_NULL;
}

void Type_get_name(MPI_Datatype type, char* name, int* length) {
  if (type != MPI_DATATYPE_NULL && Datatype::labels(type).name) {
    give_text(*Datatype::labels(type).name, MPI_MAX_OBJECT_NAME, name, length);
  } else {
    check(mpi.Type_get_name(real_of<Datatype>(type), name, length));
  }
}

void Type_set_name(MPI_Datatype type, const char* name) { Datatype::labels(type).name = take_name(name); }

void Type_get_contents(MPI_Datatype type, int most_integers, int most_addresses, int most_types,
                       int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  std::array<int, 4> envelope{};
  auto& [integer_count, address_count, type_count, combiner] = envelope;
  const MPI_Datatype real = real_of<Datatype>(type);
  check(mpi.Type_get_envelope(real, &integer_count, &address_count, &type_count, &combiner));
  check(mpi.Type_get_contents(real, most_integers, most_addresses, std::min(most_types, type_count), integers,
                              addresses, types));
  std::transform(types, types + type_count, types, Datatype::adopt);
}

#ifdef CKPT_HAS_Type_get_contents_c
void Type_get_contents(MPI_Datatype type, MPI_Count most_integers, MPI_Count most_addresses,
                       MPI_Count most_counts, MPI_Count most_types, int* integers, MPI_Aint* addresses,
                       MPI_Count* counts, MPI_Datatype* types) {
  MPI_Count ignored = 0;
  MPI_Count type_count = 0;
  int combiner = 0;
  const MPI_Datatype real = real_of<Datatype>(type);
  check(mpi.Type_get_envelope_c(real, &ignored, &ignored, &ignored, &type_count, &combiner));
  check(mpi.Type_get_contents_c(real, most_integers, most_addresses, most_counts, most_types, integers,
                                addresses, counts, types));
  std::transform(types, types + type_count, types, Datatype::adopt);
}
#endif

void Op_free(MPI_Op* op) { free_object<handles::Op>(op, MPI_ERR_OP); }

void Info_free(MPI_Info* info) { free_object<handles::Info>(info, MPI_ERR_INFO); }

}  // namespace pmpi::body

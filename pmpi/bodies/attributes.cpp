#include "pmpi/bodies/attributes.hpp"

#include <map>

#include "handles/error_codes.hpp"

namespace pmpi::body {

using handles::AttributeValue;
using handles::Datatype;

void free_keyval(Kind kind, int* keyval) {
  // MPICH lets a keyval be freed twice while attributes use it, and programs have come to lean on that.
  if (Keyval& key = Keyval::at(required(keyval), kind); !key.handle_freed()) key.free_handle(MPI_ERR_KEYVAL);
  *keyval = MPI_KEYVAL_INVALID;
}

void give_attribute(AttributeValue* found, void* value, int* flag) {
  required(flag) = found != nullptr ? 1 : 0;
  if (found != nullptr) required(static_cast<void**>(value)) = found->for_c();
}

int* predefined_comm_attribute(int keyval) {
  if (keyval == MPI_LASTUSEDCODE) return &handles::last_used_code();
  const int* value = nullptr;
  int found = 0;
  check(mpi.Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &found));
  if (found == 0) return nullptr;
  // Interposer state: the application keeps pointers into it. The first value stays, whatever a later launch
  // says: the program may have kept it.
  return &base::immortal<std::map<int, int>, struct Predefined>().try_emplace(keyval, *value).first->second;
}

void Comm_get_attr(MPI_Comm comm, int keyval, void* value, int* flag) {
  Comm& on = Comm::even_unfinished(comm);
  if (Keyval::is_virtual(keyval)) {
    give_attribute(on.attributes.find(Keyval::at(keyval, Kind::Comm)), value, flag);
    return;
  }
  AttributeValue predefined(predefined_comm_attribute(keyval));
  give_attribute(predefined.for_c() != nullptr ? &predefined : nullptr, value, flag);
}

void Comm_set_attr(MPI_Comm comm, int keyval, void* value) {
  Comm::even_unfinished(comm).attributes.set(&comm, Keyval::at(keyval, Kind::Comm), AttributeValue(value));
}

void Comm_delete_attr(MPI_Comm comm, int keyval) {
  Comm::even_unfinished(comm).attributes.erase(&comm, Keyval::at(keyval, Kind::Comm));
}

void Type_get_attr(MPI_Datatype type, int keyval, void* value, int* flag) {
  give_attribute(Datatype::labels(type).attributes.find(Keyval::at(keyval, Kind::Datatype)), value, flag);
}

void Type_set_attr(MPI_Datatype type, int keyval, void* value) {
  Datatype::labels(type).attributes.set(&type, Keyval::at(keyval, Kind::Datatype), AttributeValue(value));
}

void Type_delete_attr(MPI_Datatype type, int keyval) {
  Datatype::labels(type).attributes.erase(&type, Keyval::at(keyval, Kind::Datatype));
}

}  // namespace pmpi::body

// Cached attributes, as Fortran sees them: always an integer, never a pointer to one.
#include "pmpi/bodies/attributes.hpp"

#include "pmpi/bodies/windows.hpp"
#include "pmpi/fortran/bodies.hpp"

namespace pmpi::fortran {
namespace {

using handles::AttributeValue;
using handles::Datatype;
using handles::Keyval;
using handles::Kind;
using handles::Win;

template <class Integer>
AttributeValue stored(Integer value) {
  using Form = AttributeValue::Form;
  return {std::is_same_v<Integer, MPI_Aint> ? Form::FortranAddress : Form::FortranInteger, value};
}

// What a keyval's callbacks get as their state: a copy, or the program's own variable, as this MPI has it.
template <class Integer>
class State {
 public:
  explicit State(Integer* variable) : variable_(variable), copy_(*variable) {}
  Integer* get() { return backend::Home::kCopiesFortranKeyvalState ? &copy_ : variable_; }

 private:
  Integer* variable_;
  Integer copy_;
};

template <class Handle, class Integer>
int create_keyval(const char* function, Kind kind, Reference copy, Reference remove, int* keyval,
                  Integer* variable) {
  using Copy = void(MPI_Fint*, MPI_Fint*, Integer*, Integer*, Integer*, MPI_Fint*, MPI_Fint*);
  using Delete = void(MPI_Fint*, MPI_Fint*, Integer*, Integer*, MPI_Fint*);
  const auto on_copy = [copy, state = State(variable)](const void* handle, int key, AttributeValue& in,
                                                       AttributeValue& out, bool& keep) mutable {
    MPI_Fint number = to_number(*static_cast<const Handle*>(handle));
    const AttributeValue original = in;
    auto given = static_cast<Integer>(original.for_fortran());
    Integer made = 0;
    MPI_Fint flag = 0;
    MPI_Fint code = MPI_SUCCESS;
    static_cast<Copy*>(copy)(&number, &key, state.get(), &given, &made, &flag, &code);
    // A mere duplicate reads in C as the original does.
    out = made == original.for_fortran() ? original : stored(made);
    keep = flag != 0;
    return code;
  };
  const auto on_delete = [remove, state = State(variable)](const void* handle, int key,
                                                           AttributeValue& value) mutable {
    MPI_Fint number = to_number(*static_cast<const Handle*>(handle));
    auto given = static_cast<Integer>(value.for_fortran());
    MPI_Fint code = MPI_SUCCESS;
    static_cast<Delete*>(remove)(&number, &key, &given, state.get(), &code);
    return code;
  };
  return in_layer(function, [&] { *keyval = Keyval::create(kind, on_copy, on_delete).handle(); });
}

int predefined_in_c(int keyval) {
  return keyval == MPI_KEYVAL_INVALID ? keyval : backend::Home::predefined_keyval_in_c(keyval);
}

template <class Integer>
void give(const AttributeValue* found, Integer* value, int* flag) {
  *flag = found != nullptr ? 1 : 0;
  if (found != nullptr) *value = static_cast<Integer>(found->for_fortran());
}

template <class Integer>
int get_from_comm(const char* function, MPI_Comm comm, int keyval, Integer* value, int* flag) {
  const auto get = [&] {
    Comm& on = Comm::even_unfinished(comm);
    if (Keyval::is_virtual(keyval)) {
      give(on.attributes.find(Keyval::at(keyval, Kind::Comm)), value, flag);
      return;
    }
    const int* const predefined = body::predefined_comm_attribute(predefined_in_c(keyval));
    *flag = predefined != nullptr ? 1 : 0;
    if (predefined != nullptr) *value = *predefined;
  };
  return in_layer(function, get, comm);
}

int set_on_comm(const char* function, MPI_Comm comm, int keyval, AttributeValue value) {
  const auto set = [&] {
    Comm::even_unfinished(comm).attributes.set(&comm, Keyval::at(keyval, Kind::Comm), value);
  };
  return in_layer(function, set, comm);
}

// C gets the base itself, and a pointer to each of the others.
MPI_Aint predefined_value(MPI_Win win, int keyval) {
  void* in_c = nullptr;
  int found = 0;
  body::Win_get_attr(win, keyval, static_cast<void*>(&in_c), &found);
  if (keyval == MPI_WIN_BASE) return reinterpret_cast<MPI_Aint>(in_c);
  return keyval == MPI_WIN_SIZE ? by_value<MPI_Aint>(in_c) : by_value<int>(in_c);
}

}  // namespace

int Keyval_create(Reference copy, Reference remove, int* keyval, MPI_Fint* state) {
  return create_keyval<MPI_Comm>("MPI_Keyval_create", Kind::Comm, copy, remove, keyval, state);
}

int Attr_get(MPI_Comm comm, int keyval, MPI_Fint* value, int* flag) {
  return get_from_comm("MPI_Attr_get", comm, keyval, value, flag);
}

int Attr_put(MPI_Comm comm, int keyval, const MPI_Fint* value) {
  return set_on_comm("MPI_Attr_put", comm, keyval, stored(*value));
}

int Comm_create_keyval(Reference copy, Reference remove, int* keyval, MPI_Aint* state) {
  return create_keyval<MPI_Comm>("MPI_Comm_create_keyval", Kind::Comm, copy, remove, keyval, state);
}

int Comm_get_attr(MPI_Comm comm, int keyval, MPI_Aint* value, int* flag) {
  return get_from_comm("MPI_Comm_get_attr", comm, keyval, value, flag);
}

int Comm_set_attr(MPI_Comm comm, int keyval, const MPI_Aint* value) {
  return set_on_comm("MPI_Comm_set_attr", comm, keyval, stored(*value));
}

int Type_create_keyval(Reference copy, Reference remove, int* keyval, MPI_Aint* state) {
  return create_keyval<MPI_Datatype>("MPI_Type_create_keyval", Kind::Datatype, copy, remove, keyval, state);
}

int Type_get_attr(MPI_Datatype type, int keyval, MPI_Aint* value, int* flag) {
  return in_layer("MPI_Type_get_attr", [&] {
    give(Datatype::labels(type).attributes.find(Keyval::at(keyval, Kind::Datatype)), value, flag);
  });
}

int Type_set_attr(MPI_Datatype type, int keyval, const MPI_Aint* value) {
  return in_layer("MPI_Type_set_attr", [&] {
    Datatype::labels(type).attributes.set(&type, Keyval::at(keyval, Kind::Datatype), stored(*value));
  });
}

int Win_create_keyval(Reference copy, Reference remove, int* keyval, MPI_Aint* state) {
  return create_keyval<MPI_Win>("MPI_Win_create_keyval", Kind::Win, copy, remove, keyval, state);
}

int Win_get_attr(MPI_Win win, int keyval, MPI_Aint* value, int* flag) {
  const auto get = [&] {
    if (Keyval::is_virtual(keyval)) {
      give(Win::at(win).attributes.find(Keyval::at(keyval, Kind::Win)), value, flag);
      return;
    }
    *value = predefined_value(win, predefined_in_c(keyval));
    *flag = 1;
  };
  return in_layer<Win>("MPI_Win_get_attr", get, win);
}

int Win_set_attr(MPI_Win win, int keyval, const MPI_Aint* value) {
  const auto set = [&] { Win::at(win).attributes.set(&win, Keyval::at(keyval, Kind::Win), stored(*value)); };
  return in_layer<Win>("MPI_Win_set_attr", set, win);
}

}  // namespace pmpi::fortran

// Cached attributes, as C sees them.
#pragma once

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

using handles::Keyval;
using handles::Kind;

// In the standard ABI, MPI_COMM_DUP_FN and its kin are no functions but this number.
inline constexpr std::uintptr_t kStandardDupFunction = 1;

template <class Handle>
void create_keyval(Kind kind, int (*copy)(Handle, int, void*, void*, void*, int*),
                   int (*remove)(Handle, int, void*, void*), int* keyval, void* state) {
  using handles::AttributeValue;
  Keyval::Copy on_copy;
  Keyval::Delete on_delete;
  if (reinterpret_cast<std::uintptr_t>(copy) == kStandardDupFunction) {
    on_copy = [](const void*, int, AttributeValue& in, AttributeValue& out, bool& keep) {
      out = in;
      keep = true;
      return MPI_SUCCESS;
    };
  } else if (copy != nullptr) {
    on_copy = [=](const void* handle, int key, AttributeValue& in, AttributeValue& out, bool& keep) {
      void* value = nullptr;
      int flag = 0;
      const int code = copy(*static_cast<const Handle*>(handle), key, state, in.for_c(), &value, &flag);
      out = value == in.for_c() ? in : AttributeValue(value);
      keep = flag != 0;
      return code;
    };
  }
  if (remove != nullptr) {
    on_delete = [=](const void* handle, int key, AttributeValue& value) {
      return remove(*static_cast<const Handle*>(handle), key, value.for_c(), state);
    };
  }
  int& handle = required(keyval);
  Keyval& made = Keyval::create(kind, std::move(on_copy), std::move(on_delete));
  made.c_copy = reinterpret_cast<void (*)()>(copy);
  made.c_remove = reinterpret_cast<void (*)()>(remove);
  made.c_state = state;
  handle = made.handle();
}

void free_keyval(Kind kind, int* keyval);
// `value` is really a void**.
void give_attribute(handles::AttributeValue* found, void* value, int* flag);
// The value of MPI_TAG_UB and its kin, at an address that outlives a restart; null if it is not set.
int* predefined_comm_attribute(int keyval);

void Comm_create_keyval(auto... arguments) { create_keyval<MPI_Comm>(Kind::Comm, arguments...); }
inline void Comm_free_keyval(int* keyval) { free_keyval(Kind::Comm, keyval); }
void Comm_get_attr(MPI_Comm comm, int keyval, void* value, int* flag);
void Comm_set_attr(MPI_Comm comm, int keyval, void* value);
void Comm_delete_attr(MPI_Comm comm, int keyval);

void Type_create_keyval(auto... arguments) { create_keyval<MPI_Datatype>(Kind::Datatype, arguments...); }
inline void Type_free_keyval(int* keyval) { free_keyval(Kind::Datatype, keyval); }
void Type_get_attr(MPI_Datatype type, int keyval, void* value, int* flag);
void Type_set_attr(MPI_Datatype type, int keyval, void* value);
void Type_delete_attr(MPI_Datatype type, int keyval);

}  // namespace pmpi::body

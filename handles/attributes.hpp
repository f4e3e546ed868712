// Cached attributes live wholly on our side, so they are saved with the rest of memory.
#pragma once

#include <functional>
#include <list>

#include "handles/object.hpp"

namespace handles {

// A value remembers the language that set it, since the other one then reads it by the standard's rules.
class AttributeValue {
 public:
  enum class Form { Pointer, FortranInteger, FortranAddress };

  AttributeValue() = default;
  explicit AttributeValue(void* pointer) : address_(reinterpret_cast<MPI_Aint>(pointer)) {}
  AttributeValue(Form form, MPI_Aint value)
      : form_(form), integer_(static_cast<int>(value)), address_(value) {}

  // For a value set from Fortran, a pointer into this object.
  void* for_c() {
    if (form_ == Form::Pointer) return reinterpret_cast<void*>(address_);
    return form_ == Form::FortranInteger ? static_cast<void*>(&integer_) : &address_;
  }
  MPI_Aint for_fortran() const { return address_; }

 private:
  Form form_ = Form::Pointer;
  int integer_ = 0;
  MPI_Aint address_ = 0;
};

class Keyval : public Object<Keyval, int, Kind::Keyval> {
 public:
  // Both get the address of the object's C handle and return an MPI error code. Either may be empty.
  using Copy =
      std::function<int(const void* handle, int keyval, AttributeValue& in, AttributeValue& out, bool& keep)>;
  using Delete = std::function<int(const void* handle, int keyval, AttributeValue& value)>;

  // Throws MPI_ERR_KEYVAL unless `keyval` is the application's, for objects of `kind`.
  static Keyval& at(int keyval, Kind kind);

  Keyval(Kind objects, Copy on_copy, Delete on_delete)
      : kind(objects), copy(std::move(on_copy)), remove(std::move(on_delete)) {}

  const Kind kind;
  Copy copy;
  Delete remove;
  // As they were given, for the C++ bindings.
  void (*c_copy)() = nullptr;
  void (*c_remove)() = nullptr;
  void* c_state = nullptr;
};

// The attributes of one object. `handle` is the address of its C handle. Callbacks run outside the layer, so
// every method but find() may return in a restored process.
class Attributes {
 public:
  AttributeValue* find(const Keyval& keyval);
  void set(const void* handle, Keyval& keyval, AttributeValue value);
  void erase(const void* handle, const Keyval& keyval);
  // Newest first. An attribute whose callback fails stays, with those before it.
  void erase_all(const void* handle);
  void copy_to(const void* handle, Attributes& duplicate);

 private:
  struct Entry {
    Ref<Keyval> keyval;
    AttributeValue value;
  };

  std::list<Entry> entries_;
};

}  // namespace handles

// Error handlers live wholly on our side. The entry point calls one after it has left the layer, so a handler
// may throw, jump, communicate or be checkpointed.
#pragma once

#include <functional>

#include "handles/object.hpp"

namespace handles {

class Errhandler : public Object<Errhandler, MPI_Errhandler, Kind::Errhandler> {
 public:
  // Gets the address of the object's C handle, and of the error code.
  using Function = std::function<void(void* handle, int* code)>;

  Errhandler(Kind objects, Function callback) : kind(objects), function(std::move(callback)) {}

  const Kind kind;  // of the objects that it may be set on
  Function function;
  void (*c_function)() = nullptr;  // as it was given, for the C++ bindings
};

// The error handler that is set on one object.
class ErrhandlerSlot {
 public:
  explicit ErrhandlerSlot(MPI_Errhandler predefined = MPI_ERRORS_ARE_FATAL) : handle_(predefined) {}

  void set(MPI_Errhandler handle, Kind kind);
  // With a new reference, which the application frees.
  MPI_Errhandler get() const;

  bool is_fatal() const {
#ifdef MPIR_ERRORS_THROW_EXCEPTIONS
    if (handle_ == MPIR_ERRORS_THROW_EXCEPTIONS) return false;  // the C++ bindings throw what is returned
#endif
    return !user_ && handle_ != MPI_ERRORS_RETURN;
  }
  // Whether the object's errors go to MPI_COMM_WORLD's handler instead.
  bool defers_to_world() const { return backend::Home::kErrorsDeferToWorld && !chosen_ && is_fatal(); }
  // Empty for the predefined handlers.
  Errhandler::Function function() const { return user_ ? user_->function : nullptr; }

 private:
  MPI_Errhandler handle_;
  Ref<Errhandler> user_;
  bool chosen_ = false;
};

bool is_predefined_errhandler(MPI_Errhandler handle);
// Gives a predefined handle a function, as Open MPI's C++ bindings do for the handler that throws.
void define_errhandler(MPI_Errhandler predefined, Kind kind, Errhandler::Function function);

}  // namespace handles

// Giving an error to the application's error handler. This happens after the call has left the layer.
#pragma once

#include <exception>

#include "handles/call.hpp"
#include "handles/comm.hpp"

namespace pmpi {

struct Fault {
  int code = MPI_SUCCESS;
  MPI_Comm culprit = MPI_COMM_NULL;  // overrides the call's own object
};

[[gnu::cold]] Fault fault_of(const std::exception& error);

// Ends the job, as MPI_ERRORS_ARE_FATAL does. Call inside the layer.
[[noreturn]] void abort_job(int code, const char* function);

// Runs the handler in `slot` for the object with this handle. Call inside the layer.
template <class Handle>
int invoke_handler(const handles::ErrhandlerSlot& slot, Handle handle, int code, const char* function) {
  if (slot.is_fatal()) abort_job(code, function);
  if (const handles::Errhandler::Function handler = slot.function()) {
    const handles::Outside outside;
    int given = code;
    handler(&handle, &given);
    if constexpr (backend::Home::kFileHandlersSetTheCode && std::is_same_v<Handle, MPI_File>) return given;
  }
  return code;
}

// For an error that belongs to `comm`, or to no object if that is not a communicator.
int raise_on_comm(MPI_Comm comm, int code, const char* function);

// Returns the error code. T::lookup gives the object, or null; its `errhandler` is an ErrhandlerSlot.
template <class T>
[[gnu::cold, gnu::noinline]] int raise(Fault fault, const char* function, typename T::Handle handle) {
  const handles::Call call;
  if (fault.culprit != MPI_COMM_NULL) return raise_on_comm(fault.culprit, fault.code, function);
  if constexpr (std::is_same_v<T, handles::Comm>) {
    return raise_on_comm(handle, fault.code, function);
  } else {
    if (const T* object = T::lookup(handle); object != nullptr && !object->errhandler.defers_to_world())
      return invoke_handler(object->errhandler, handle, fault.code, function);
    return raise_on_comm(MPI_COMM_NULL, fault.code, function);
  }
}

}  // namespace pmpi

// For the C++ bindings that MPI 3 removed. They make or change objects that have callbacks through private
// functions of MPI, which would crash on a virtual handle. Each family's file stands in for those functions.
#pragma once

#include "handles/op.hpp"
#include "pmpi/entry/entry.hpp"

namespace pmpi::cxx {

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

// Interposer state: the one function of the bindings through which they call every reduction.
inline constinit Code call_reduction = nullptr;

}  // namespace pmpi::cxx

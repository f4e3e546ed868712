// How an MPI error travels from deep in the layer to the entry point, which gives it to the error handler.
#pragma once

#include <string>

#include "backend/mpi.hpp"
#include "base/error.hpp"

namespace handles {

using backend::mpi;

class Failure : public base::Error {
 public:
  Failure(int code, MPI_Comm culprit);
  int code() const { return code_; }
  // The communicator whose handler is due, if the call's arguments do not say.
  MPI_Comm culprit() const { return culprit_; }

 private:
  int code_;
  MPI_Comm culprit_;
};

[[noreturn, gnu::cold]] void fail(int code, MPI_Comm culprit = MPI_COMM_NULL);

inline void check(int code) {
  if (code != MPI_SUCCESS) [[unlikely]]
    fail(code);
}

// For a pointer that the application gave.
template <class T>
T& required(T* argument) {
  if (argument == nullptr) [[unlikely]]
    fail(MPI_ERR_ARG);
  return *argument;
}

}  // namespace handles

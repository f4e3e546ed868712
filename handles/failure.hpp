// How an MPI error travels from deep in the layer to the entry point, which gives it to the error handler.
#pragma once

#include <string>

#include "backend/mpi.hpp"
#include "base/error.hpp"

namespace handles {

using backend::mpi;

class Failure : public base::Error {
 public:
  explicit Failure(int code);
  int code() const { return code_; }

 private:
  int code_;
};

[[noreturn, gnu::cold]] void fail(int code);

inline void check(int code) {
  if (code != MPI_SUCCESS) [[unlikely]] fail(code);
}

// For a pointer that the application gave.
template <class T>
T& required(T* argument) {
  if (argument == nullptr) [[unlikely]] fail(MPI_ERR_ARG);
  return *argument;
}

}  // namespace handles

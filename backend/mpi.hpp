// The real MPI. This table is the library's only way to it, since MPI_* and PMPI_* are our own entry points.
#pragma once

#include "backend/family/families.hpp"
#include "backend/features.inc"  // CKPT_HAS_Session_init and so on, for each function that this MPI declares
#include "backend/this_mpi.h"

namespace backend {

// The family of the MPI that this copy of the layers is compiled for.
using Home = family::CKPT_HOME_FAMILY;

// One member for each function in mpi.h, named without the prefix: Send, and X_Comm_agree for MPIX_.
struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration
#define CKPT_MPI_FUNCTION(name, symbol, result, parameters) result(*name) parameters;
#include "backend/functions.inc"
#undef CKPT_MPI_FUNCTION
};

// Interposer state: every entry point calls through it.
extern constinit Functions mpi __attribute__((visibility("hidden")));

// Interposer state. False while the table leads to another MPI than one of Home's.
extern constinit bool at_home __attribute__((visibility("hidden")));

// Fills the table from the open library with this handle. It may be older than mpi.h: a function that it
// lacks returns an error.
void load(void* library);

int missing();

template <class Function>
bool is_missing(Function* function) {
  return reinterpret_cast<void*>(function) == reinterpret_cast<void*>(&missing);
}

}  // namespace backend

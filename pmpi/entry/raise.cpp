#include "pmpi/entry/raise.hpp"

#include <unistd.h>

#include <new>

#include "base/launcher_link.hpp"
#include "base/log.hpp"
#include "binding/runtime.hpp"
#include "handles/error_codes.hpp"

namespace pmpi {

using handles::Comm;

Fault fault_of(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const handles::Failure*>(&error)) {
    return {failure->code(), failure->culprit()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {MPI_ERR_NO_MEM};
  base::error("rank {}: {}", handles::world.rank, error.what());
  return {MPI_ERR_OTHER};
}

void abort_job(int code, const char* function) {
  if (Comm::lookup(MPI_COMM_WORLD) == nullptr) {
    base::error(
        "the program's call of {} failed while MPI is not running; call it between MPI_Init and "
        "MPI_Finalize",
        function);
    ::_exit(1);
  }
  base::error("rank {}: the program's call of {} failed, and its error handler ends the job: {}",
              handles::world.rank, function, handles::error_text(code));
  int error_class = MPI_ERR_OTHER;
  if (code <= MPI_ERR_LASTCODE) backend::mpi.Error_class(code, &error_class);
  base::await_output();
  binding::runtime().before_abort();
  backend::mpi.Abort(MPI_COMM_WORLD, error_class);
  ::_exit(1);
}

// An error without an object is MPI_COMM_WORLD's up to MPI 3 and MPI_COMM_SELF's since. Both MPIs heed
// either.
int raise_on_comm(MPI_Comm comm, int code, const char* function) {
  const Comm* culprit = Comm::lookup(comm);
  if (culprit == nullptr || culprit == &Comm::internal()) {
    const Comm* const self = Comm::lookup(MPI_COMM_SELF);
    if (self == nullptr) abort_job(code, function);
    const Comm* const world = Comm::lookup(MPI_COMM_WORLD);
    culprit = world->errhandler.is_fatal() ? self : world;
  }
  if (culprit->errhandler.defers_to_world()) culprit = Comm::lookup(MPI_COMM_WORLD);
  return invoke_handler(culprit->errhandler, culprit->public_handle(), code, function);
}

}  // namespace pmpi

#include "handles/failure.hpp"

#include "handles/error_codes.hpp"

namespace handles {

Failure::Failure(int code, MPI_Comm culprit)
    : base::Error(error_text(code)), code_(code), culprit_(culprit) {}

void fail(int code, MPI_Comm culprit) { throw Failure(code, culprit); }

}  // namespace handles

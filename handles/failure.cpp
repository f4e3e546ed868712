#include "handles/failure.hpp"

#include "handles/error_codes.hpp"

namespace handles {

Failure::Failure(int code) : base::Error(error_text(code)), code_(code) {}

void fail(int code) { throw Failure(code); }

}  // namespace handles

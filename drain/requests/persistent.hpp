// Persistent requests. MPI knows nothing of them: each start is an ordinary nonblocking call.
#pragma once

#include <functional>

#include "drain/requests/request.hpp"

namespace drain {

// `begin` keeps alive whatever it needs.
Ref<Request> make_persistent(Comm& comm, std::function<Ref<Request>()> begin);

void start(MPI_Request handle);

}  // namespace drain

// Generalized requests. They are the application's own, so MPI knows nothing of them.
#pragma once

#include <functional>

#include "drain/requests/request.hpp"

namespace drain {

// Each returns an MPI error code, and may be empty.
struct GeneralizedCallbacks {
  std::function<int(MPI_Status* status)> query;
  std::function<int()> free;
  std::function<int(bool complete)> cancel;
  std::function<int(MPI_Status* status)> poll;  // MPICH's extension: called until the request is complete
};

Ref<Request> start_generalized(GeneralizedCallbacks callbacks);
void complete_generalized(MPI_Request handle);

// Unlike others, a generalized request is told of a cancellation or a free whatever its state. Both return
// false for another kind of request.
bool cancel_generalized(Request& request);
bool free_generalized(Request& request);

}  // namespace drain

// The wait and test families, over the application's handles.
#pragma once

#include <optional>
#include <span>

#include "drain/requests/request.hpp"

namespace drain {

using Requests = std::span<MPI_Request>;

enum class Blocking : bool { No, Yes };
// Whether a complete request is used up, as by MPI_Test, or only looked at, as by MPI_Request_get_status.
enum class Collect : bool { No, Yes };

// Each returns false, or nothing, if it does not block and has nothing to report. Statuses may be ignored.
bool complete_one(MPI_Request& handle, MPI_Status* status, Blocking blocking, Collect collect);
bool complete_all(Requests handles, MPI_Status* statuses, Blocking blocking, Collect collect);
// `index` is MPI_UNDEFINED if no request is active or none is complete.
bool complete_any(Requests handles, int& index, MPI_Status* status, Blocking blocking, Collect collect);
// `count` is MPI_UNDEFINED if no request is active.
void complete_some(Requests handles, int& count, int* indices, MPI_Status* statuses, Blocking blocking,
                   Collect collect);

// As complete_one and complete_all, blocking and collecting, and faster.
void wait(MPI_Request& handle, MPI_Status* status);
void wait_all(Requests handles, MPI_Status* statuses);

void cancel_request(MPI_Request handle);
void free_request(MPI_Request& handle);

// Waits for a request that the application does not hold, and throws its error.
void await(const Ref<Request>& request, MPI_Status* status = MPI_STATUS_IGNORE);

}  // namespace drain

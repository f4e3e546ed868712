// Starting, completing and freeing requests.
#pragma once

#include "drain/requests/completion.hpp"
#include "drain/requests/generalized.hpp"
#include "drain/requests/persistent.hpp"
#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

using drain::Blocking;
using drain::Collect;

inline drain::Requests requests_of(int count, const MPI_Request* handles) {
  if (count < 0) fail(MPI_ERR_COUNT);
  if (count > 0 && handles == nullptr) fail(MPI_ERR_REQUEST);
  return {const_cast<MPI_Request*>(handles), static_cast<std::size_t>(count)};
}

inline void Start(const MPI_Request* request) { drain::start(required(request)); }
inline void Startall(int count, MPI_Request* requests) {
  for (const MPI_Request request : requests_of(count, requests)) drain::start(request);
}
inline void Cancel(const MPI_Request* request) { drain::cancel_request(required(request)); }
inline void Request_free(MPI_Request* request) { drain::free_request(required(request)); }

inline void Wait(MPI_Request* request, MPI_Status* status) { drain::wait(required(request), status); }
inline void Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  drain::wait_all(requests_of(count, requests), statuses);
}
inline void Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  drain::complete_any(requests_of(count, requests), required(index), status, Blocking::Yes, Collect::Yes);
}
inline void Waitsome(int count, MPI_Request* requests, int* found, int* indices, MPI_Status* statuses) {
  drain::complete_some(requests_of(count, requests), required(found), indices, statuses, Blocking::Yes,
                       Collect::Yes);
}

// The flag is set first, since a request that has failed is complete too.
inline void Test(MPI_Request* request, int* flag, MPI_Status* status, Collect collect = Collect::Yes) {
  required(flag) = 1;
  if (!drain::complete_one(required(request), status, Blocking::No, collect)) *flag = 0;
}
inline void Testall(int count, const MPI_Request* requests, int* flag, MPI_Status* statuses,
                    Collect collect = Collect::Yes) {
  required(flag) = 1;
  if (!drain::complete_all(requests_of(count, requests), statuses, Blocking::No, collect)) *flag = 0;
}
inline void Testany(int count, const MPI_Request* requests, int* index, int* flag, MPI_Status* status,
                    Collect collect = Collect::Yes) {
  required(flag) = 1;
  if (!drain::complete_any(requests_of(count, requests), required(index), status, Blocking::No, collect))
    *flag = 0;
}
inline void Testsome(int count, const MPI_Request* requests, int* found, int* indices, MPI_Status* statuses,
                     Collect collect = Collect::Yes) {
  drain::complete_some(requests_of(count, requests), required(found), indices, statuses, Blocking::No,
                       collect);
}

inline void Request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  Test(&request, flag, status, Collect::No);
}
void Request_get_status_all(auto... arguments) { Testall(arguments..., Collect::No); }
void Request_get_status_any(auto... arguments) { Testany(arguments..., Collect::No); }
void Request_get_status_some(auto... arguments) { Testsome(arguments..., Collect::No); }

inline int X_Request_is_complete(MPI_Request handle) {
  drain::Request* const request = drain::Request::find(handle);
  return request == nullptr || !request->is_open() || request->test() ? 1 : 0;
}

void Grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* request);
inline void Grequest_complete(MPI_Request request) { drain::complete_generalized(request); }

#ifdef CKPT_HAS_X_Grequest_start
// The wait function is never used: it would block without a safe point, and polling does as well.
void X_Grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                      MPI_Grequest_cancel_function* cancel, MPIX_Grequest_poll_function* poll,
                      MPIX_Grequest_wait_function* wait, void* state, MPI_Request* request);
void X_Grequest_class_create(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                             MPI_Grequest_cancel_function* cancel, MPIX_Grequest_poll_function* poll,
                             MPIX_Grequest_wait_function* wait, MPIX_Grequest_class* request_class);
void X_Grequest_class_allocate(MPIX_Grequest_class request_class, void* state, MPI_Request* request);
#endif

}  // namespace pmpi::body

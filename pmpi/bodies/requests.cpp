#include "pmpi/bodies/requests.hpp"

namespace pmpi::body {
namespace {

// Interposer state.
struct RequestClass {
  MPI_Grequest_query_function* query = nullptr;
  MPI_Grequest_free_function* free = nullptr;
  MPI_Grequest_cancel_function* cancel = nullptr;
  int (*poll)(void*, MPI_Status*) = nullptr;
};

MPI_Request start_of_class(const RequestClass& functions, void* state) {
  drain::GeneralizedCallbacks callbacks;
  if (functions.query != nullptr) callbacks.query = std::bind_front(functions.query, state);
  if (functions.free != nullptr) callbacks.free = std::bind_front(functions.free, state);
  if (functions.cancel != nullptr) callbacks.cancel = std::bind_front(functions.cancel, state);
  if (functions.poll != nullptr) callbacks.poll = std::bind_front(functions.poll, state);
  return hand_out(drain::start_generalized(std::move(callbacks)));
}

}  // namespace

void Grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* request) {
  required(request) = start_of_class({query, free, cancel}, state);
}

#ifdef CKPT_HAS_X_Grequest_start

void X_Grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                      MPI_Grequest_cancel_function* cancel, MPIX_Grequest_poll_function* poll,
                      MPIX_Grequest_wait_function*, void* state, MPI_Request* request) {
  required(request) = start_of_class({query, free, cancel, poll}, state);
}

void X_Grequest_class_create(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                             MPI_Grequest_cancel_function* cancel, MPIX_Grequest_poll_function* poll,
                             MPIX_Grequest_wait_function*, MPIX_Grequest_class* request_class) {
  auto& classes = base::immortal<std::vector<RequestClass>>();
  required(request_class) = static_cast<MPIX_Grequest_class>(classes.size());
  classes.push_back({query, free, cancel, poll});
}

void X_Grequest_class_allocate(MPIX_Grequest_class request_class, void* state, MPI_Request* request) {
  const auto& classes = base::immortal<std::vector<RequestClass>>();
  if (static_cast<std::size_t>(request_class) >= classes.size()) fail(MPI_ERR_ARG);
  required(request) = start_of_class(classes[request_class], state);
}

#endif

}  // namespace pmpi::body

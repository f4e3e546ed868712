#include "drain/requests/request.hpp"

#include <deque>

namespace drain {
namespace {

// Interposer state.
auto& detached() {
  static auto* const queue = new std::pmr::deque<Ref<Request>>(pool());
  return *queue;
}

}  // namespace

void Operation::advance(Request& request) { request.test_real(); }

void Operation::cancel(Request& request) { request.cancel_real(); }

Ref<Request> Request::done(Comm* comm, const MPI_Status& status, int error) {
  Ref<Request> request = native(Role::Other, comm, MPI_REQUEST_NULL);
  request->finish(status, error);
  return request;
}

MPI_Request Request::make_ended_send() {
  ended_send_ = &done(nullptr, empty_status()).disown();
  return ended_send_->handle();
}

Ref<Request> Request::driven_by(std::unique_ptr<Operation> operation, Comm* comm) {
  Ref<Request> request = native(Role::Other, comm, MPI_REQUEST_NULL);
  request->state = operation->persistent() ? State::Inactive : State::Pending;
  request->operation = std::move(operation);
  return request;
}

void Request::drop_spares() {
  while (spares_ != nullptr) take_spare().destroy();
}

bool Request::test() {
  if (state == State::Done) return true;
  if (!operation) return test_real();
  operation->advance(*this);
  return state == State::Done;
}

bool Request::test_real() {
  int complete = 0;
  MPI_Status outcome = empty_status();
  const int code = mpi.Test(&real, &complete, &outcome);
  if (complete == 0 && code == MPI_SUCCESS) return false;
  // A blocking receive may have begun as a persistent request, which a test does not free.
  if (complete != 0 && role == Role::Receive && real != MPI_REQUEST_NULL) mpi.Request_free(&real);
  finish(outcome, code);
  return true;
}

void Request::cancel() {
  if (!is_open()) return;
  if (operation) {
    operation->cancel(*this);
  } else {
    cancel_real();
  }
}

void Request::cancel_real() {
  if (role != Role::Send && role != Role::Receive) return;
  check(mpi.Cancel(&real));
  cancelling = true;
  state = State::Pending;
}

void Request::finish(const MPI_Status& outcome, int code) {
  real = MPI_REQUEST_NULL;
  status = outcome;
  error = code;
  state = State::Done;
  if (std::exchange(cancelling, false)) {
    int cancelled = 0;
    mpi.Test_cancelled(&status, &cancelled);
    if (cancelled != 0) comm->balance += role == Role::Receive ? 1 : -1;
  }
}

MPI_Status empty_status() {
  MPI_Status status{};
  status.MPI_SOURCE = MPI_ANY_SOURCE;
  status.MPI_TAG = MPI_ANY_TAG;
  status.MPI_ERROR = MPI_SUCCESS;
  return status;
}

MPI_Status null_peer_status() {
  MPI_Status status = empty_status();
  status.MPI_SOURCE = MPI_PROC_NULL;
  return status;
}

void copy_status(const MPI_Status& status, MPI_Status* out) {
  if (out == MPI_STATUS_IGNORE || out == nullptr) return;
  const int error = out->MPI_ERROR;
  *out = status;
  out->MPI_ERROR = error;
}

// Each call looks at two of the oldest, so finished ones go faster than new ones come.
void detach(Ref<Request> request) {
  auto& queue = detached();
  queue.push_back(std::move(request));
  for (int looks = 0; looks < 2 && !queue.empty(); ++looks) {
    Ref<Request> oldest = std::move(queue.front());
    queue.pop_front();
    if (!oldest->test()) queue.push_back(std::move(oldest));
  }
}

void abandon_detached() {
  Request::drop_spares();
  for (const Ref<Request>& request : detached()) {
    if (!request->test() && request->role == Request::Role::Send) mpi.Request_free(&request->real);
  }
}

}  // namespace drain

// Standard sends and receives: the hot path.
//
// A message is counted when it is sent and when its receive is posted, so completing one counts nothing; the
// drain adds back the receives that are still open. A blocking call is the nonblocking one and a test loop,
// and takes a slot in the table only if it has to stop at a safe point.
#pragma once

#include "drain/messages/native.hpp"
#include "drain/requests/completion.hpp"
#include "drain/requests/idle.hpp"

namespace drain {

namespace detail {

// Interposer state: every receive takes its turn from it.
extern constinit std::uint64_t receives_posted __attribute__((visibility("hidden")));

// For a communicator with an open synchronous send. Defined in synchronous.cpp.
void count_later_send(const Comm& comm, Peer to);
// Done already; or null if the receive has to be posted. By value, so that the hot path's stays in registers.
Ref<Request> receive_without_mpi(Data data, Peer from, Comm& comm);

inline void count_send(Comm& comm, Peer to) {
  if (to.rank == MPI_PROC_NULL) [[unlikely]]
    return;
  ++comm.balance;
  if (comm.open_synchronous_sends != 0) [[unlikely]]
    count_later_send(comm, to);
}

inline bool needs_mpi_only(Peer from, const Comm& comm) { return from.rank != MPI_PROC_NULL && !comm.inbox; }

inline void describe_receive(Request& request, const Data& data, Peer from) {
  request.data = data;
  request.source = from;
  request.turn = ++receives_posted;
}

inline Ref<Request> track_receive(const Data& data, Peer from, Comm& comm, MPI_Request real) {
  Request& request = Request::new_receive(comm);
  request.real = real;
  if (handles::Datatype::is_virtual(data.type)) {
    request.kept_type = Ref(handles::Datatype::find(data.type));
    request.may_be_spare = false;
  }
  describe_receive(request, data, from);
  return Ref<Request>::adopt(request);
}

// True once `real` is complete. False if the caller has to stop polling, and wait as a Request with idle().
inline bool poll_until_disturbed(MPI_Request* real, MPI_Status* status) {
  do {
    int complete = 0;
    check(mpi.Test(real, &complete, status));
    if (complete != 0) return true;
  } while (!idle_wanted());
  return false;
}

inline MPI_Request handle_for_send(Comm& comm, MPI_Request real) {
  if (real == handles::world.ended_send) return Request::ended_send();
  return Request::native(Request::Role::Send, &comm, real).disown().handle();
}

inline void complete_send(Comm& comm, MPI_Request real) {
  if (!poll_until_disturbed(&real, MPI_STATUS_IGNORE)) [[unlikely]]
    await(Request::native(Request::Role::Send, &comm, real));
}

}  // namespace detail

inline Ref<Request> start_send(const Data& data, Peer to, Comm& comm) {
  MPI_Request real;
  check(native::send(data, to, comm.real, &real));
  detail::count_send(comm, to);
  return Request::native(Request::Role::Send, &comm, real);
}

// The same for the application, which gets the handle.
inline MPI_Request hand_out_send(const Data& data, Peer to, Comm& comm) {
  MPI_Request real;
  check(native::send(data, to, comm.real, &real));
  detail::count_send(comm, to);
  return detail::handle_for_send(comm, real);
}

inline Ref<Request> start_receive(const Data& data, Peer from, Comm& comm) {
  if (!detail::needs_mpi_only(from, comm)) [[unlikely]] {
    if (Ref<Request> request = detail::receive_without_mpi(data, from, comm)) return request;
  }
  MPI_Request real;
  check(native::receive(data, from, comm.real, &real));
  --comm.balance;
  return detail::track_receive(data, from, comm, real);
}

inline void send(const Data& data, Peer to, Comm& comm) {
  MPI_Request real;
  check(native::send(data, to, comm.real, &real));
  detail::count_send(comm, to);
  if (real != handles::world.ended_send) detail::complete_send(comm, real);
}

inline void receive(const Data& data, Peer from, Comm& comm, MPI_Status* status) {
  if (!detail::needs_mpi_only(from, comm)) [[unlikely]] {
    await(start_receive(data, from, comm), status);
    return;
  }
  MPI_Request real;
  check(native::receive(data, from, comm.real, &real));
  --comm.balance;
  if (!detail::poll_until_disturbed(&real, status)) [[unlikely]] {
    await(detail::track_receive(data, from, comm, real), status);
  }
}

// Completes when both have, with the status of `receiving`.
Ref<Request> join(Ref<Request> sending, Ref<Request> receiving);

// After a restart: posts the open receives again, in their order.
void post_receives_again();

}  // namespace drain

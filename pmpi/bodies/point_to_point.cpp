#include "pmpi/bodies/point_to_point.hpp"

namespace pmpi::body {
namespace {

using drain::Data;
using drain::Peer;
using drain::Request;

using Starter = Ref<Request>(const Data&, Peer, Comm&);

Ref<Request> start_buffered_send(const Data& data, Peer to, Comm& comm) {
  drain::send_buffered(data, to, comm);
  return Request::done(&comm, drain::empty_status());
}

void start_now(Starter* start, const Data& data, Peer peer, MPI_Comm comm, MPI_Request* request) {
  MPI_Request& handle = required(request);
  handle = hand_out(start(data, peer, Comm::at(comm)));
}

void make_persistent(Starter* start, const Data& data, Peer peer, MPI_Comm comm, MPI_Request* request) {
  Comm& on = Comm::at(comm);
  drain::packed_size(data);  // fails for a bad count or type
  required(request) = hand_out(drain::make_persistent(
      on, [=, &on, kept = Ref(handles::Datatype::find(data.type))] { return start(data, peer, on); }));
}

// An exchange posts its receive first, so that a message to this rank finds it, and takes it back if the send
// fails.
template <class Send>
auto or_withdraw(const Ref<Request>& receiving, Send send) {
  try {
    return send();
  } catch (const handles::Failure&) {
    receiving->cancel();
    drain::detach(receiving);
    throw;
  }
}

Ref<Request> start_exchange(const Data& out, Peer to, const Data& in, Peer from, Comm& comm) {
  const Ref<Request> receiving = drain::start_receive(in, from, comm);
  return or_withdraw(receiving, [&] { return drain::join(drain::start_send(out, to, comm), receiving); });
}

Ref<Request> start_replacement(const Data& data, Peer to, Peer from, Comm& comm) {
  Ref<Request> sending = drain::start_copied_send(data, to, comm);
  try {
    return drain::join(sending, drain::start_receive(data, from, comm));
  } catch (const handles::Failure&) {
    drain::detach(std::move(sending));
    throw;
  }
}

}  // namespace

void Ssend(const void* buffer, MPI_Count count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  drain::await(drain::start_synchronous_send(data_of(buffer, count, type), {to, tag}, Comm::at(comm)));
}

void Bsend(const void* buffer, MPI_Count count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  drain::send_buffered(data_of(buffer, count, type), {to, tag}, Comm::at(comm));
}

void Issend(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
            MPI_Request* request) {
  start_now(drain::start_synchronous_send, data_of(buffer, count, type), {peer, tag}, comm, request);
}

void Ibsend(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
            MPI_Request* request) {
  start_now(start_buffered_send, data_of(buffer, count, type), {peer, tag}, comm, request);
}

void Send_init(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Request* request) {
  make_persistent(drain::start_send, data_of(buffer, count, type), {peer, tag}, comm, request);
}

void Ssend_init(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                MPI_Request* request) {
  make_persistent(drain::start_synchronous_send, data_of(buffer, count, type), {peer, tag}, comm, request);
}

void Bsend_init(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                MPI_Request* request) {
  make_persistent(start_buffered_send, data_of(buffer, count, type), {peer, tag}, comm, request);
}

void Recv_init(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Request* request) {
  make_persistent(drain::start_receive, data_of(buffer, count, type), {peer, tag}, comm, request);
}

void Sendrecv(const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag, void* in,
              MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm,
              MPI_Status* status) {
  Comm& on = Comm::at(comm);
  const Ref<Request> receiving = drain::start_receive({in, in_count, in_type}, {from, in_tag}, on);
  or_withdraw(receiving, [&] { drain::send(data_of(out, out_count, out_type), {to, out_tag}, on); });
  drain::await(receiving, status);
}

void Isendrecv(const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag, void* in,
               MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm,
               MPI_Request* request) {
  MPI_Request& handle = required(request);
  handle = hand_out(start_exchange(data_of(out, out_count, out_type), {to, out_tag}, {in, in_count, in_type},
                                   {from, in_tag}, Comm::at(comm)));
}

void Sendrecv_replace(void* buffer, MPI_Count count, MPI_Datatype type, int to, int out_tag, int from,
                      int in_tag, MPI_Comm comm, MPI_Status* status) {
  drain::await(start_replacement({buffer, count, type}, {to, out_tag}, {from, in_tag}, Comm::at(comm)),
               status);
}

void Isendrecv_replace(void* buffer, MPI_Count count, MPI_Datatype type, int to, int out_tag, int from,
                       int in_tag, MPI_Comm comm, MPI_Request* request) {
  MPI_Request& handle = required(request);
  handle = hand_out(start_replacement({buffer, count, type}, {to, out_tag}, {from, in_tag}, Comm::at(comm)));
}

void Probe(int from, int tag, MPI_Comm comm, MPI_Status* status) {
  const Ref on(&Comm::at(comm));
  while (!drain::probe({from, tag}, *on, status)) drain::idle();
}

void Iprobe(int from, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  drain::run_idle_tasks();
  required(flag) = drain::probe({from, tag}, Comm::at(comm), status) ? 1 : 0;
}

void Mprobe(int from, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  const Ref on(&Comm::at(comm));
  MPI_Message& handle = required(message);
  while ((handle = drain::Message::match({from, tag}, *on, status)) == MPI_MESSAGE_NULL) drain::idle();
}

void Improbe(int from, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
  int& found = required(flag);
  MPI_Message& handle = required(message);
  drain::run_idle_tasks();
  handle = drain::Message::match({from, tag}, Comm::at(comm), status);
  found = handle != MPI_MESSAGE_NULL ? 1 : 0;
}

void Mrecv(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message, MPI_Status* status) {
  drain::await(drain::Message::receive({buffer, count, type}, message), status);
}

void Imrecv(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message, MPI_Request* request) {
  MPI_Request& handle = required(request);
  handle = hand_out(drain::Message::receive({buffer, count, type}, message));
}

void Psend_init(const void* buffer, int partitions, MPI_Count count, MPI_Datatype type, int peer, int tag,
                MPI_Comm comm, MPI_Info, MPI_Request* request) {
  required(request) = hand_out(drain::make_partitioned_send(data_of(buffer, count * partitions, type),
                                                            partitions, {peer, tag}, Comm::at(comm)));
}

void Precv_init(const void* buffer, int partitions, MPI_Count count, MPI_Datatype type, int peer, int tag,
                MPI_Comm comm, MPI_Info, MPI_Request* request) {
  required(request) = hand_out(drain::make_partitioned_receive(data_of(buffer, count * partitions, type),
                                                               partitions, {peer, tag}, Comm::at(comm)));
}

}  // namespace pmpi::body

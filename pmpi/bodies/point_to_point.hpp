// Sends, receives and probes. A body serves the large-count form too.
#pragma once

#include "drain/messages/buffered.hpp"
#include "drain/messages/partitioned.hpp"
#include "drain/messages/point_to_point.hpp"
#include "drain/messages/synchronous.hpp"
#include "drain/requests/persistent.hpp"
#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

using drain::data_of;

inline void Send(const void* buffer, MPI_Count count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  drain::send(data_of(buffer, count, type), {to, tag}, Comm::at(comm));
}

inline void Recv(void* buffer, MPI_Count count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                 MPI_Status* status) {
  drain::receive({buffer, count, type}, {from, tag}, Comm::at(comm), status);
}

inline void Isend(const void* buffer, MPI_Count count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                  MPI_Request* request) {
  MPI_Request& handle = required(request);
  handle = drain::hand_out_send(data_of(buffer, count, type), {to, tag}, Comm::at(comm));
}

inline void Irecv(void* buffer, MPI_Count count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                  MPI_Request* request) {
  MPI_Request& handle = required(request);
  handle = drain::start_receive({buffer, count, type}, {from, tag}, Comm::at(comm)).disown().handle();
}

using BlockingSend = void(const void* buffer, MPI_Count count, MPI_Datatype type, int to, int tag,
                          MPI_Comm comm);
BlockingSend Ssend, Bsend;

using WithRequest = void(const void* buffer, MPI_Count count, MPI_Datatype type, int peer, int tag,
                         MPI_Comm comm, MPI_Request* request);
WithRequest Issend, Ibsend, Send_init, Ssend_init, Bsend_init, Recv_init;

void Sendrecv(const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag, void* in,
              MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm,
              MPI_Status* status);
void Isendrecv(const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag, void* in,
               MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm,
               MPI_Request* request);
void Sendrecv_replace(void* buffer, MPI_Count count, MPI_Datatype type, int to, int out_tag, int from,
                      int in_tag, MPI_Comm comm, MPI_Status* status);
void Isendrecv_replace(void* buffer, MPI_Count count, MPI_Datatype type, int to, int out_tag, int from,
                       int in_tag, MPI_Comm comm, MPI_Request* request);

void Probe(int from, int tag, MPI_Comm comm, MPI_Status* status);
void Iprobe(int from, int tag, MPI_Comm comm, int* flag, MPI_Status* status);
void Mprobe(int from, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status);
void Improbe(int from, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status);
void Mrecv(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message, MPI_Status* status);
void Imrecv(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* message, MPI_Request* request);

using PartitionedInit = void(const void* buffer, int partitions, MPI_Count count, MPI_Datatype type, int peer,
                             int tag, MPI_Comm comm, MPI_Info info, MPI_Request* request);
PartitionedInit Psend_init, Precv_init;

inline void Pready(int partition, MPI_Request request) { drain::mark_ready(request, partition); }
inline void Pready_range(int low, int high, MPI_Request request) {
  for (int partition = low; partition <= high; ++partition) Pready(partition, request);
}
inline void Pready_list(int length, const int* partitions, MPI_Request request) {
  for (int i = 0; i < length; ++i) Pready(partitions[i], request);
}
inline void Parrived(MPI_Request request, int partition, int* flag) {
  required(flag) = drain::has_arrived(request, partition) ? 1 : 0;
}

// `address` is really a void**.
template <class Size>
void give_back(drain::AttachedBuffer buffer, void* address, Size* size) {
  required(static_cast<void**>(address)) = buffer.memory;
  required(size) =
      buffer.size == static_cast<Size>(buffer.size) ? static_cast<Size>(buffer.size) : Size{MPI_UNDEFINED};
}

inline void Buffer_attach(void* buffer, MPI_Count size) { drain::attach_buffer(nullptr, {buffer, size}); }
void Buffer_detach(void* address, auto* size) { give_back(drain::detach_buffer(nullptr), address, size); }
inline void Buffer_flush() { drain::await(drain::flush_buffered_sends()); }
inline void Buffer_iflush(MPI_Request* request) {
  required(request) = hand_out(drain::flush_buffered_sends());
}

inline void Comm_attach_buffer(MPI_Comm comm, void* buffer, MPI_Count size) {
  drain::attach_buffer(&Comm::at(comm), {buffer, size});
}
void Comm_detach_buffer(MPI_Comm comm, void* address, auto* size) {
  give_back(drain::detach_buffer(&Comm::at(comm)), address, size);
}
inline void Comm_flush_buffer(MPI_Comm) { Buffer_flush(); }
inline void Comm_iflush_buffer(MPI_Comm, MPI_Request* request) { Buffer_iflush(request); }

}  // namespace pmpi::body

// The real point-to-point calls, for counts of any size. They translate the datatype and count nothing.
#pragma once

#include "drain/requests/request.hpp"

namespace drain::native {

inline MPI_Datatype type_of(const Data& data) { return handles::real_of<handles::Datatype>(data.type); }

inline int small_count(const Data& data) { return static_cast<int>(data.count); }

#ifdef CKPT_HAS_Isend_c
// Calls `large` if the count needs it, and otherwise `small`.
template <auto Small, auto Large, class... Rest>
int start(const Data& data, Rest... rest) {
  if (data.count != small_count(data)) [[unlikely]] {
    return (mpi.*Large)(data.buffer, data.count, type_of(data), rest...);
  }
  return (mpi.*Small)(data.buffer, small_count(data), type_of(data), rest...);
}
#define CKPT_BOTH_FORMS(name) &backend::Functions::name, &backend::Functions::name##_c
#else
template <auto Small, class... Rest>
int start(const Data& data, Rest... rest) {
  if (data.count != small_count(data)) [[unlikely]]
    return MPI_ERR_COUNT;
  return (mpi.*Small)(data.buffer, small_count(data), type_of(data), rest...);
}
#define CKPT_BOTH_FORMS(name) &backend::Functions::name
#endif

inline int send(const Data& data, Peer to, MPI_Comm comm, MPI_Request* request) {
  return start<CKPT_BOTH_FORMS(Isend)>(data, to.rank, to.tag, comm, request);
}

inline int send_synchronously(const Data& data, Peer to, MPI_Comm comm, MPI_Request* request) {
  return start<CKPT_BOTH_FORMS(Issend)>(data, to.rank, to.tag, comm, request);
}

inline int receive(const Data& data, Peer from, MPI_Comm comm, MPI_Request* request) {
  return start<CKPT_BOTH_FORMS(Irecv)>(data, from.rank, from.tag, comm, request);
}

inline int receive_matched(const Data& data, MPI_Message* message, MPI_Request* request) {
  return start<CKPT_BOTH_FORMS(Imrecv)>(data, message, request);
}

#undef CKPT_BOTH_FORMS

}  // namespace drain::native

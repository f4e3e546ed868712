// Partitioned sends and receives. The whole buffer travels as one internal message when its last
// partition is ready.
//
// They match in the order of their initialisation and never with other messages. So each send takes a tag of
// its own and offers it to the receiver, which pairs offers and receives in order.
#pragma once

#include "drain/requests/request.hpp"

namespace drain {

// `data` covers all partitions.
Ref<Request> make_partitioned_send(const Data& data, int partitions, Peer to, Comm& comm);
Ref<Request> make_partitioned_receive(const Data& data, int partitions, Peer from, Comm& comm);

void mark_ready(MPI_Request handle, int partition);
bool has_arrived(MPI_Request handle, int partition);

void pair_partitioned_receives();

}  // namespace drain

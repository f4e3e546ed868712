// Buffered sends. The copy lives in the layer's memory, so MPI holds on to none of the application's; the
// attached buffer only sets the limit.
#pragma once

#include "drain/requests/request.hpp"

namespace drain {

// Sends a copy of `data`, so the caller may change the original at once.
Ref<Request> start_copied_send(const Data& data, Peer to, Comm& comm);

struct AttachedBuffer {
  void* memory = nullptr;
  MPI_Count size = 0;
};

// `owner` is a communicator or a session, or null for the process.
void attach_buffer(const void* owner, AttachedBuffer buffer);
// Waits as flush_buffered_sends() does.
AttachedBuffer detach_buffer(const void* owner);
// For an owner that goes away with its buffer attached.
void drop_buffer(const void* owner);

void send_buffered(const Data& data, Peer to, Comm& comm);
// Completes once all that was buffered before the call has left.
Ref<Request> flush_buffered_sends();

}  // namespace drain

// Synchronous sends.
//
// Invariant: one completes only after the application on the other side has matched it. Draining the message
// matches it as far as MPI knows, so at each drain the sender gives notice of its open ones, and from then on
// also waits for a receipt. The receiver sends that when the application takes the message, or at once if it
// already has.
//
// Messages carry no mark, so a notice names its message by how many the sender has sent since with the same
// communicator, destination and tag. Those are matched in order, so once all have been drained, the one meant
// stands exactly that far from the end of the queue, or is gone. Messages that a matched probe has handed
// out, and that are not yet received, count as standing just before the queue.
#pragma once

#include "drain/messages/drained.hpp"

namespace drain {

Ref<Request> start_synchronous_send(const Data& data, Peer to, Comm& comm);

void send_receipt(Receipt receipt);

// Before any operation's before_drain().
void begin_notices();
// Once the job has drained: ties each notice to its message. Sends nothing.
void file_notices();
// Sends the receipts that file_notices() found to be due.
void send_due_receipts();

// After a drain that was given up, the queue need not be whole and notices may still come. Each is then tied
// to the last drained message that it could mean, which can delay a receipt but never hastens one.
void answer_late_notices();

}  // namespace drain

// Messages that a drain has taken out of MPI, until the application receives them.
//
// Invariant: a drained message matches no receive that was posted before it was drained, and it is older than
// any that MPI still holds from its source. So looking here first keeps MPI's order.
#pragma once

#include <memory>
#include <vector>

#include "drain/messages/bytes.hpp"
#include "drain/messages/inbox.hpp"

namespace drain {

// Tells the sender of a synchronous message that the application has matched it.
struct Receipt {
  int world_rank;
  int tag;
};

class Drained {
 public:
  // `probed` is the status of a probe for it.
  explicit Drained(const MPI_Status& probed);

  // Starts taking the data out of MPI: the next message of its source and tag, or one that a probe has
  // matched.
  void fetch(MPI_Comm real_comm);
  void fetch(MPI_Message* matched);
  bool test_arrival();

  MPI_Status status() const;
  // Done, since the data is here.
  Ref<Request> deliver(const Data& data, Comm& comm);

  std::vector<Receipt> receipts;

 private:
  Peer from_;
  Bytes bytes_;
  MPI_Request arrival_ = MPI_REQUEST_NULL;
};

struct DrainedQueue : Comm::Attachment, Inbox<Drained> {
  // Null if the communicator has none.
  static DrainedQueue* of(const Comm& comm) { return static_cast<DrainedQueue*>(comm.inbox.get()); }
};

// Both take MPI's wildcards, and give null if nothing matches.
Drained* peek_drained(const Comm& comm, Peer from);
std::unique_ptr<Drained> take_drained(Comm& comm, Peer from);

// While frozen: moves every unmatched message that has reached this rank into the queues. Returns how many
// are still arriving.
std::size_t drain_unmatched();
// For a drain that is given up: a message that is still arriving is waited for when it is delivered.
void stop_draining() noexcept;

}  // namespace drain

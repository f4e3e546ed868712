#include "drain/messages/drained.hpp"

#include "drain/messages/synchronous.hpp"

namespace drain {
namespace {

// Interposer state: the drained messages whose data MPI has yet to deliver.
auto& arriving() { return base::immortal<std::vector<Drained*>>(); }

MPI_Count size_of(const MPI_Status& status) {
  MPI_Count size = 0;
  check(mpi.Get_elements_x(&status, MPI_BYTE, &size));
  return size;
}

Peer as_key(Peer from) {
  if (from.rank < 0 && from.rank != MPI_ANY_SOURCE) fail(MPI_ERR_RANK);
  if (from.tag < 0 && from.tag != MPI_ANY_TAG) fail(MPI_ERR_TAG);
  return {from.rank == MPI_ANY_SOURCE ? DrainedQueue::kAny : from.rank,
          from.tag == MPI_ANY_TAG ? DrainedQueue::kAny : from.tag};
}

// The message is probed, not matched, until its memory exists: running out then loses nothing.
bool drain_one(Comm& comm) {
  int found = 0;
  MPI_Status status;
  check(mpi.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm.real, &found, &status));
  if (found == 0) return false;
  auto owner = std::make_unique<Drained>(status);
  Drained& message = *owner;
  if (!comm.inbox) comm.inbox = std::make_unique<DrainedQueue>();
  DrainedQueue::of(comm)->push(status.MPI_SOURCE, status.MPI_TAG, std::move(owner));
  message.fetch(comm.real);
  --comm.balance;
  if (!message.test_arrival()) arriving().push_back(&message);
  return true;
}

}  // namespace

Drained::Drained(const MPI_Status& probed)
    : from_{probed.MPI_SOURCE, probed.MPI_TAG}, bytes_(size_of(probed)) {}

void Drained::fetch(MPI_Comm real_comm) {
  const Packed packed(bytes_);
  check(mpi.Irecv(bytes_.memory(), packed.count, packed.type, from_.rank, from_.tag, real_comm, &arrival_));
}

void Drained::fetch(MPI_Message* matched) {
  const Packed packed(bytes_);
  check(mpi.Imrecv(bytes_.memory(), packed.count, packed.type, matched, &arrival_));
}

bool Drained::test_arrival() {
  int complete = 1;
  if (arrival_ != MPI_REQUEST_NULL) check(mpi.Test(&arrival_, &complete, MPI_STATUS_IGNORE));
  return complete != 0;
}

MPI_Status Drained::status() const {
  MPI_Status status = empty_status();
  status.MPI_SOURCE = from_.rank;
  status.MPI_TAG = from_.tag;
  check(mpi.Status_set_elements_x(&status, MPI_BYTE, bytes_.size()));
  return status;
}

Ref<Request> Drained::deliver(const Data& data, Comm& comm) {
  if (arrival_ != MPI_REQUEST_NULL) check(mpi.Wait(&arrival_, MPI_STATUS_IGNORE));
  for (const Receipt& receipt : std::exchange(receipts, {})) send_receipt(receipt);
  MPI_Status status = empty_status();
  const int code = bytes_.unpack(data, &status);
  status.MPI_SOURCE = from_.rank;
  status.MPI_TAG = from_.tag;
  return Request::done(&comm, status, code);
}

Drained* peek_drained(const Comm& comm, Peer from) {
  if (!comm.inbox) return nullptr;
  const Peer key = as_key(from);
  return DrainedQueue::of(comm)->peek(key.rank, key.tag);
}

std::unique_ptr<Drained> take_drained(Comm& comm, Peer from) {
  if (!comm.inbox) return nullptr;
  const Peer key = as_key(from);
  std::unique_ptr<Drained> message = DrainedQueue::of(comm)->take(key.rank, key.tag);
  if (DrainedQueue::of(comm)->empty()) comm.inbox.reset();
  return message;
}

std::size_t drain_unmatched() {
  std::erase_if(arriving(), [](Drained* message) { return message->test_arrival(); });
  Comm::for_each([](Comm& comm) {
    if (comm.real == MPI_COMM_NULL || comm.counter == nullptr) return;
    while (drain_one(comm)) {
    }
  });
  return arriving().size();
}

void stop_draining() noexcept { arriving().clear(); }

}  // namespace drain

#include "drain/messages/probe.hpp"

#include "drain/messages/native.hpp"

namespace drain {

bool probe(Peer from, Comm& comm, MPI_Status* status) {
  if (from.rank == MPI_PROC_NULL) {
    copy_status(null_peer_status(), status);
    return true;
  }
  if (const Drained* message = peek_drained(comm, from)) {
    copy_status(message->status(), status);
    return true;
  }
  int found = 0;
  check(mpi.Iprobe(from.rank, from.tag, comm.real, &found, status));
  return found != 0;
}

MPI_Message Message::match(Peer from, Comm& comm, MPI_Status* status) {
  if (from.rank == MPI_PROC_NULL) {
    copy_status(null_peer_status(), status);
    return MPI_MESSAGE_NO_PROC;
  }
  auto message = Ref<Message>::adopt(create(comm));
  message->drained_ = take_drained(comm, from);
  if (message->drained_) {
    message->status_ = message->drained_->status();
  } else {
    int found = 0;
    check(mpi.Improbe(from.rank, from.tag, comm.real, &found, &message->real_, &message->status_));
    if (found == 0) return MPI_MESSAGE_NULL;
    --comm.balance;
  }
  copy_status(message->status_, status);
  return message.disown().handle();
}

Ref<Request> Message::receive(const Data& data, MPI_Message* handle) {
  if (handles::required(handle) == MPI_MESSAGE_NO_PROC) {
    *handle = MPI_MESSAGE_NULL;
    return Request::done(nullptr, null_peer_status());
  }
  Message* const message = find(*handle);
  if (message == nullptr) fail(MPI_ERR_REQUEST);
  Ref<Request> request;
  if (message->drained_) {
    request = message->drained_->deliver(data, *message->comm_);
  } else {
    MPI_Request real;
    const int code = native::receive_matched(data, &message->real_, &real);
    if (code != MPI_SUCCESS) fail(code, message->comm_->public_handle());
    request = Request::native(Request::Role::MatchedReceive, message->comm_.get(), real);
  }
  message->release();
  *handle = MPI_MESSAGE_NULL;
  return request;
}

Message::Held Message::held() {
  std::vector<Message*> messages;
  for_each([&](Message& message) {
    if (message.drained_) messages.push_back(&message);
  });
  std::ranges::sort(messages, std::greater(), &Message::turn_);
  Held streams;
  for (const Message* message : messages) {
    const MPI_Status& status = message->status_;
    streams[{message->comm_->counter->id(), status.MPI_SOURCE, status.MPI_TAG}].push_back(
        message->drained_.get());
  }
  return streams;
}

bool Message::settle(bool may_take) {
  if (!drained_) {
    if (!may_take) return false;
    auto drained = std::make_unique<Drained>(status_);
    drained->fetch(&real_);
    drained_ = std::move(drained);
  }
  return drained_->test_arrival();
}

}  // namespace drain

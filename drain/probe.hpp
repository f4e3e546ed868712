// Probes, and the messages that matched probes hand out.
#pragma once

#include "drain/drained.hpp"

namespace drain {

class Message : public handles::Object<Message, MPI_Message, handles::Kind::Message> {
 public:
  explicit Message(Comm& comm) : comm_(&comm) {}

  // One poll. MPI_MESSAGE_NULL if nothing matches.
  static MPI_Message match(Peer from, Comm& comm, MPI_Status* status);
  // Uses the message up.
  static Ref<Request> receive(const Data& data, MPI_Message* handle);

  // While frozen: takes the data out of MPI, and says whether all of it is here.
  bool settle();

 private:
  Ref<Comm> comm_;
  // Either MPI has it,
  MPI_Message real_ = MPI_MESSAGE_NULL;
  MPI_Status status_{};
  // or we do.
  std::unique_ptr<Drained> drained_;
};

// One poll.
bool probe(Peer from, Comm& comm, MPI_Status* status);

}  // namespace drain

// Probes, and the messages that matched probes hand out.
#pragma once

#include <map>
#include <tuple>

#include "drain/messages/drained.hpp"

namespace drain {

class Message : public handles::Object<Message, MPI_Message, handles::Kind::Message> {
 public:
  explicit Message(Comm& comm) : comm_(&comm), turn_(++made_) {}

  // One poll. MPI_MESSAGE_NULL if nothing matches.
  static MPI_Message match(Peer from, Comm& comm, MPI_Status* status);
  // Uses the message up.
  static Ref<Request> receive(const Data& data, MPI_Message* handle);

  // While frozen: takes the data out of MPI if it may, and says whether all of it is here.
  bool settle(bool may_take);

  // Those that a drain has taken out of MPI, by communicator, source and tag, newest first.
  using Held = std::map<std::tuple<seqnum::CommId, int, int>, std::vector<Drained*>>;
  static Held held();

 private:
  // Interposer state.
  static inline constinit std::uint64_t made_ = 0;

  Ref<Comm> comm_;
  std::uint64_t turn_;
  // Either MPI has it,
  MPI_Message real_ = MPI_MESSAGE_NULL;
  MPI_Status status_{};
  // or we do.
  std::unique_ptr<Drained> drained_;
};

// One poll.
bool probe(Peer from, Comm& comm, MPI_Status* status);

}  // namespace drain

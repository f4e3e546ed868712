#include "drain/messages/point_to_point.hpp"

#include "drain/messages/drained.hpp"

namespace drain {
namespace {

class Exchange final : public Operation {
 public:
  Exchange(Ref<Request> sending, Ref<Request> receiving)
      : sending_(std::move(sending)), receiving_(std::move(receiving)) {}

  void advance(Request& request) override {
    if (!receiving_->test() || !sending_->test()) return;
    request.finish(receiving_->status,
                   receiving_->error != MPI_SUCCESS ? receiving_->error : sending_->error);
  }
  void cancel(Request&) override { receiving_->cancel(); }

 private:
  Ref<Request> sending_;
  Ref<Request> receiving_;
};

}  // namespace

constinit std::uint64_t detail::receives_posted = 0;

Ref<Request> detail::receive_without_mpi(Data data, Peer from, Comm& comm) {
  if (from.rank == MPI_PROC_NULL) return Request::done(&comm, null_peer_status());
  if (peek_drained(comm, from) == nullptr) return {};
  packed_size(data);  // a bad count or type must fail before the message is taken
  return take_drained(comm, from)->deliver(data, comm);
}

Ref<Request> join(Ref<Request> sending, Ref<Request> receiving) {
  Comm* const comm = receiving->comm.get();
  return Request::driven_by(std::make_unique<Exchange>(std::move(sending), std::move(receiving)), comm);
}

void post_receives_again() {
  std::vector<Request*> open;
  Request::for_each([&](Request& request) {
    if (request.role == Request::Role::Receive && request.is_open()) open.push_back(&request);
  });
  std::ranges::sort(open, {}, &Request::turn);
  for (Request* request : open) {
    check(native::receive(request->data, request->source, request->comm->real, &request->real));
  }
}

}  // namespace drain

#include "drain/requests/persistent.hpp"

namespace drain {
namespace {

class Persistent final : public Operation {
 public:
  explicit Persistent(std::function<Ref<Request>()> begin) : begin_(std::move(begin)) {}

  bool persistent() const override { return true; }
  void start(Request&) override { round_ = begin_(); }
  void cancel(Request&) override { round_->cancel(); }
  void advance(Request& request) override {
    if (!round_->test()) return;
    request.finish_as(*round_);
    round_ = {};
  }

 private:
  std::function<Ref<Request>()> begin_;
  Ref<Request> round_;
};

}  // namespace

Ref<Request> make_persistent(Comm& comm, std::function<Ref<Request>()> begin) {
  return Request::driven_by(std::make_unique<Persistent>(std::move(begin)), &comm);
}

void start(MPI_Request handle) {
  Request& request = Request::at(handle);
  if (request.state != Request::State::Inactive) fail(MPI_ERR_REQUEST, request.culprit());
  try {
    request.operation->start(request);
  } catch (const handles::Failure& failure) {
    fail(failure.code(), request.culprit());
  }
  request.state = Request::State::Pending;
}

}  // namespace drain

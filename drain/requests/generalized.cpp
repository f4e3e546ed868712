#include "drain/requests/generalized.hpp"

#include "handles/call.hpp"

namespace drain {
namespace {

template <class... Parameters, class... Args>
int call_back(const std::function<int(Parameters...)>& callback, Args... args) {
  if (!callback) return MPI_SUCCESS;
  const handles::Outside outside;
  return callback(args...);
}

class Generalized final : public Operation {
 public:
  explicit Generalized(GeneralizedCallbacks callbacks) : callbacks_(std::move(callbacks)) {}

  static Generalized* of(Request& request) { return dynamic_cast<Generalized*>(request.operation.get()); }

  void advance(Request&) override {
    if (handles::Comm::lookup(MPI_COMM_WORLD) != nullptr) handles::progress();
    MPI_Status ignored = empty_status();
    check(call_back(callbacks_.poll, &ignored));
  }
  void cancel(Request& request) override { check(call_back(callbacks_.cancel, !request.is_open())); }
  void inspect(Request& request) override { request.error = call_back(callbacks_.query, &request.status); }
  void conclude(Request& request) override {
    const int code = call_back(callbacks_.free);
    if (request.error == MPI_SUCCESS) request.error = code;
  }

  // The application has freed the request and has yet to complete it.
  bool freed = false;

 private:
  GeneralizedCallbacks callbacks_;
};

void dispose(Request& request) {
  const auto last = Ref<Request>::adopt(request);
  request.operation->conclude(request);
  check(request.error);
}

}  // namespace

Ref<Request> start_generalized(GeneralizedCallbacks callbacks) {
  return Request::driven_by(std::make_unique<Generalized>(std::move(callbacks)), nullptr);
}

void complete_generalized(MPI_Request handle) {
  Request& request = Request::at(handle);
  const Generalized* const operation = Generalized::of(request);
  if (operation == nullptr) fail(MPI_ERR_REQUEST);
  request.finish(empty_status(), MPI_SUCCESS);
  if (operation->freed) dispose(request);
}

bool cancel_generalized(Request& request) {
  Generalized* const operation = Generalized::of(request);
  if (operation != nullptr) operation->cancel(request);
  return operation != nullptr;
}

bool free_generalized(Request& request) {
  Generalized* const operation = Generalized::of(request);
  if (operation == nullptr) return false;
  operation->freed = true;
  if (!request.is_open()) dispose(request);
  return true;
}

}  // namespace drain

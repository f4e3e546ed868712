#include "drain/requests/completion.hpp"

#include <array>

#include "drain/requests/generalized.hpp"
#include "drain/requests/idle.hpp"

namespace drain {
namespace {

using State = Request::State;

// How many real requests MPI is given at once.
constexpr std::size_t kBatch = 128;
constexpr std::size_t kFew = 4;

// Null for a null or inactive request.
Request* active(MPI_Request handle) {
  if (handle == MPI_REQUEST_NULL) return nullptr;
  Request& request = Request::at(handle);
  return request.state == State::Inactive ? nullptr : &request;
}

bool is_done(MPI_Request handle) {
  const Request* request = active(handle);
  return request != nullptr && request->state == State::Done;
}

bool is_open(MPI_Request handle) {
  const Request* request = active(handle);
  return request != nullptr && request->is_open();
}

MPI_Status* status_at(MPI_Status* statuses, std::size_t index) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + index;
}

struct Result {
  int error = MPI_SUCCESS;
  MPI_Comm culprit = MPI_COMM_NULL;
};

// Gives the application the outcome of a request that is not open.
Result report(MPI_Request& handle, MPI_Status* status, Collect collect) {
  Request* const request = active(handle);
  if (request == nullptr) {
    if (status != MPI_STATUS_IGNORE) handles::required(status) = empty_status();
    return {};
  }
  Operation* const operation = request->operation.get();
  if (operation != nullptr) operation->inspect(*request);
  copy_status(request->status, status);
  if (operation != nullptr && collect == Collect::Yes) operation->conclude(*request);
  const Result result{request->error, request->culprit()};
  if (collect == Collect::No) return result;
  if (operation != nullptr && operation->persistent()) {
    request->state = State::Inactive;
  } else {
    request->release();
    handle = MPI_REQUEST_NULL;
  }
  return result;
}

void throw_if_failed(Result result) {
  if (result.error != MPI_SUCCESS) fail(result.error, result.culprit);
}

// Gathers the outcomes of a call that completes several requests.
class Outcomes {
 public:
  void add(Result result, MPI_Status* status) {
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = result.error;
    if (result.error != MPI_SUCCESS && first_.error == MPI_SUCCESS)
      first_ = {MPI_ERR_IN_STATUS, result.culprit};
  }
  void throw_if_any_failed() const { throw_if_failed(first_); }

 private:
  Result first_;
};

// Native requests, gathered to be tested in one call. Not to be kept across a safe point.
class Batch {
 public:
  bool full() const { return size_ == kBatch; }
  void add(Request& request) {
    requests_[size_] = &request;
    reals_[size_++] = request.real;
  }

  void test_some() {
    if (size_ == 0) return;
    std::array<int, kBatch> indices;
    std::array<MPI_Status, kBatch> statuses;
    std::fill_n(statuses.begin(), size_, empty_status());
    int count = 0;
    const int code = mpi.Testsome(size_, reals_.data(), &count, indices.data(), statuses.data());
    for (int i = 0; i < count; ++i) {
      requests_[indices[i]]->finish(statuses[i], code == MPI_SUCCESS ? code : statuses[i].MPI_ERROR);
    }
    size_ = 0;
    if (count <= 0) check(code);
  }

 private:
  std::array<Request*, kBatch> requests_;
  std::array<MPI_Request, kBatch> reals_;
  int size_ = 0;
};

// Polls each open request once.
void sweep(Requests handles) {
  Batch batch;
  bool has_operations = false;
  for (const MPI_Request handle : handles) {
    Request* const request = active(handle);
    if (request == nullptr) continue;
    has_operations |= request->state == State::Pending;
    if (request->state == State::Native) batch.add(*request);
    if (batch.full()) batch.test_some();
  }
  batch.test_some();
  if (!has_operations) return;
  // Apart from the batch, since an operation may call the application and so have a safe point.
  for (const MPI_Request handle : handles) {
    Request* const request = active(handle);
    if (request != nullptr && request->state == State::Pending) request->test();
  }
}

// Polls until `ready`, or once if the call does not block.
template <class Ready>
bool poll(Requests handles, Blocking blocking, Ready ready) {
  run_idle_tasks();
  while (true) {
    sweep(handles);
    if (ready()) return true;
    if (blocking == Blocking::No) return false;
    idle();
  }
}

void report_all(Requests handles, MPI_Status* statuses, Collect collect, Outcomes& outcomes) {
  for (std::size_t i = 0; i < handles.size(); ++i) {
    outcomes.add(report(handles[i], status_at(statuses, i), collect), status_at(statuses, i));
  }
}

// Polls until all are complete, one has failed or the thread is wanted elsewhere. True in the first case.
bool poll_all(std::span<MPI_Request> reals, MPI_Status* statuses, int& code) {
  int complete = 0;
  // A poll of one request costs far less than a poll of all, and the last is as a rule the last to end.
  while (reals.size() > kFew &&
         mpi.Request_get_status(reals.back(), &complete, MPI_STATUS_IGNORE) == MPI_SUCCESS && complete == 0 &&
         !idle_wanted()) {
  }
  do {
    code = mpi.Testall(static_cast<int>(reals.size()), reals.data(), &complete, statuses);
  } while (complete == 0 && code == MPI_SUCCESS && !idle_wanted());
  return complete != 0 && code == MPI_SUCCESS;
}

// For at most kBatch requests. False if one is not plain or has failed, or if the wait was disturbed. The
// table is then up to date. With true the requests are gone.
template <bool kHasStatuses>
[[gnu::flatten]] bool wait_for_plain(Requests handles, MPI_Status* statuses) {
  // With statuses, MPI gets a null request for each handle that needs no wait, to keep them in step.
  std::array<MPI_Request, kBatch> reals;
  std::array<Request*, kBatch> requests;
  std::size_t count = 0;
  const MPI_Request ended = Request::ended_send();
  const Request::Finder finder;
  for (std::size_t i = 0; i < handles.size(); ++i) {
    Request* const request = finder.find(handles[i]);
    if (request != nullptr && request->state == State::Native) [[likely]] {
      reals[kHasStatuses ? i : count] = request->real;
      requests[count++] = request;
    } else if (handles[i] != ended && handles[i] != MPI_REQUEST_NULL) {
      return false;
    } else if (kHasStatuses) {
      reals[i] = MPI_REQUEST_NULL;
    }
  }
  const std::span<MPI_Request> polled(reals.data(), kHasStatuses ? handles.size() : count);
  int code = MPI_SUCCESS;
  if (polled.empty() || poll_all(polled, statuses, code)) [[likely]] {
    Request::retire({requests.data(), count});
    std::ranges::fill(handles, MPI_REQUEST_NULL);
    return true;
  }
  for (std::size_t i = 0, next = 0; next < count; ++i) {
    if (kHasStatuses && handles[i] != requests[next]->handle()) continue;
    Request& request = *requests[next++];
    if (reals[i] != MPI_REQUEST_NULL) continue;
    request.finish(kHasStatuses ? statuses[i] : empty_status(),
                   kHasStatuses && code != MPI_SUCCESS ? statuses[i].MPI_ERROR : code);
  }
  return false;
}

}  // namespace

[[gnu::noinline]] bool complete_one(MPI_Request& handle, MPI_Status* status, Blocking blocking,
                                    Collect collect) {
  run_idle_tasks();
  if (Request* const request = active(handle)) {
    while (!request->test()) {
      if (blocking == Blocking::No) return false;
      idle();
    }
  }
  throw_if_failed(report(handle, status, collect));
  return true;
}

bool complete_all(Requests handles, MPI_Status* statuses, Blocking blocking, Collect collect) {
  if (!poll(handles, blocking, [&] { return std::ranges::none_of(handles, is_open); })) return false;
  Outcomes outcomes;
  report_all(handles, statuses, collect, outcomes);
  outcomes.throw_if_any_failed();
  return true;
}

bool complete_any(Requests handles, int& index, MPI_Status* status, Blocking blocking, Collect collect) {
  index = MPI_UNDEFINED;
  auto done = std::ranges::find_if(handles, is_done);
  if (done == handles.end()) {
    if (std::ranges::none_of(handles, is_open)) {
      MPI_Request none = MPI_REQUEST_NULL;
      return complete_one(none, status, blocking, collect);
    }
    const auto found = [&] { return (done = std::ranges::find_if(handles, is_done)) != handles.end(); };
    if (!poll(handles, blocking, found)) return false;
  }
  index = static_cast<int>(done - handles.begin());
  throw_if_failed(report(*done, status, collect));
  return true;
}

void complete_some(Requests handles, int& count, int* indices, MPI_Status* statuses, Blocking blocking,
                   Collect collect) {
  count = std::ranges::any_of(handles, active) ? 0 : MPI_UNDEFINED;
  if (count != 0 || !poll(handles, blocking, [&] { return std::ranges::any_of(handles, is_done); })) return;
  Outcomes outcomes;
  for (std::size_t i = 0; i < handles.size(); ++i) {
    if (!is_done(handles[i])) continue;
    MPI_Status* const status = status_at(statuses, count);
    indices[count++] = static_cast<int>(i);
    outcomes.add(report(handles[i], status, collect), status);
  }
  outcomes.throw_if_any_failed();
}

[[gnu::flatten]] void wait(MPI_Request& handle, MPI_Status* status) {
  if (handle == Request::ended_send() && status == MPI_STATUS_IGNORE) {
    handle = MPI_REQUEST_NULL;
    return;
  }
  Request* const request = Request::find(handle);
  if (request != nullptr && request->state == State::Native) [[likely]] {
    int complete = 0;
    int code = MPI_SUCCESS;
    do {
      code = mpi.Test(&request->real, &complete, status);
    } while (complete == 0 && code == MPI_SUCCESS && !idle_wanted());
    if (complete != 0 || code != MPI_SUCCESS) [[likely]] {
      const Result result{code, code == MPI_SUCCESS ? MPI_COMM_NULL : request->culprit()};
      Request::retire({&request, 1});
      handle = MPI_REQUEST_NULL;
      throw_if_failed(result);
      return;
    }
  }
  complete_one(handle, status, Blocking::Yes, Collect::Yes);
}

// One batch after another. MPI moves all its requests on whichever are tested, and so do the idle tasks.
void wait_all(Requests handles, MPI_Status* statuses) {
  Outcomes outcomes;
  for (std::size_t first = 0; first < handles.size(); first += kBatch) {
    const Requests batch = handles.subspan(first, std::min(kBatch, handles.size() - first));
    MPI_Status* const batch_statuses = statuses == MPI_STATUSES_IGNORE ? statuses : statuses + first;
    if (statuses == MPI_STATUSES_IGNORE ? wait_for_plain<false>(batch, statuses)
                                        : wait_for_plain<true>(batch, batch_statuses)) [[likely]] {
      if (statuses == MPI_STATUSES_IGNORE) continue;
      for (MPI_Status& status : std::span(batch_statuses, batch.size())) status.MPI_ERROR = MPI_SUCCESS;
      continue;
    }
    poll(batch, Blocking::Yes, [&] { return std::ranges::none_of(batch, is_open); });
    report_all(batch, batch_statuses, Collect::Yes, outcomes);
  }
  outcomes.throw_if_any_failed();
}

void cancel_request(MPI_Request handle) {
  Request& request = Request::at(handle);
  if (!cancel_generalized(request)) request.cancel();
}

void free_request(MPI_Request& handle) {
  Request& request = Request::at(std::exchange(handle, MPI_REQUEST_NULL));
  if (free_generalized(request)) return;
  auto owned = Ref<Request>::adopt(request);
  if (request.is_open()) detach(std::move(owned));
}

void await(const Ref<Request>& request, MPI_Status* status) {
  while (!request->test()) idle();
  copy_status(request->status, status);
  if (request->error != MPI_SUCCESS) fail(request->error, request->culprit());
}

}  // namespace drain

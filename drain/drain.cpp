#include "drain/drain.hpp"

#include "base/assert.hpp"
#include "drain/collectives/collective.hpp"
#include "drain/collectives/overhang.hpp"
#include "drain/messages/point_to_point.hpp"
#include "drain/messages/probe.hpp"
#include "drain/messages/synchronous.hpp"
#include "handles/objects.hpp"

namespace drain {
namespace {

// Interposer state: whether every rank is known to have begun this drain.
constinit bool may_take_messages = false;

void for_each_open_operation(void (Operation::*act)(Request&)) {
  Request::for_each([&](Request& request) {
    if (request.is_open() && request.operation) (*request.operation.*act)(request);
  });
}

void settle(Request& request, Remainder& left) {
  if (!request.is_open()) return;
  if (request.role == Request::Role::Other) {
    if (request.operation && !request.operation->settle(request)) ++left.unsettled;
    return;
  }
  if (request.test_real()) return;
  if (request.role == Request::Role::Receive) ++left.in_flight;
  if (request.role != Request::Role::Receive || request.cancelling) ++left.unsettled;
}

// A receive that has matched nothing may stay: a restart posts it again.
bool mpi_holds_no_message() {
  bool none = true;
  Request::for_each([&](const Request& request) {
    const bool has_data =
        request.role == Request::Role::Send || request.role == Request::Role::MatchedReceive;
    if (request.is_open() && has_data) none = false;
  });
  return none;
}

}  // namespace

void begin() {
  may_take_messages = false;
  Comm::collect_retired();
  handles::flush_windows();
  begin_notices();
  for_each_open_operation(&Operation::before_drain);
}

Remainder step() {
  Remainder left;
  handles::progress();  // a peer may still be flushing a window, even if nothing is open here
  start_admitted_collectives();
  if (may_take_messages) left.unsettled += drain_unmatched();
  Request::for_each([&](Request& request) { settle(request, left); });
  Message::for_each([&](Message& message) { left.unsettled += message.settle(may_take_messages) ? 0 : 1; });
  Comm::for_each([&](const Comm& comm) { left.in_flight += comm.balance; });
  return left;
}

void all_have_begun() { may_take_messages = true; }

void finish() {
  CKPT_ASSERT(may_take_messages);
  CKPT_ASSERT(mpi_holds_no_message());
  file_notices();
}

void abandon() noexcept {
  stop_draining();
  idle_tasks.add(IdleTask::AnswerLateNotices, answer_late_notices);
}

void resume() {
  send_due_receipts();
  run_idle_tasks();
}

void forget_mpi() {
  take_back_overhang();
  for_each_open_operation(&Operation::forget_mpi);
}

void rebuild() {
  CKPT_ASSERT(mpi_holds_no_message());
  post_receives_again();
  resume();
}

}  // namespace drain

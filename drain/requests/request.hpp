// A request. A plain send or receive is only the fields below; anything else also has an Operation.
//
// Invariant: every real request that is open at a safe point belongs to a Request in the table, so the drain
// finds them all. An operation that is made of several messages keeps a Request for each.
//
// A plain receive that has ended stays in the table as a *spare*, with its communicator, so that the next has
// little to fill in. Invariant: a spare's communicator still has the application's handle, so no spare keeps
// one alive.
#pragma once

#include <memory>
#include <span>

#include "drain/requests/pool.hpp"
#include "handles/comm.hpp"
#include "handles/datatype.hpp"

namespace drain {

using backend::mpi;
using handles::check;
using handles::Comm;
using handles::fail;
using handles::Ref;

// Elements in the application's memory. `type` is the application's handle.
struct Data {
  void* buffer;
  MPI_Count count;
  MPI_Datatype type;
};

inline Data data_of(const void* buffer, MPI_Count count, MPI_Datatype type) {
  return {const_cast<void*>(buffer), count, type};
}

// The other end of a message.
struct Peer {
  int rank;
  int tag;
};

class Request;

class Operation {
 public:
  virtual ~Operation() = default;

  // Calls request.finish() if the operation is complete. Must keep MPI progressing.
  virtual void advance(Request& request);
  virtual void cancel(Request& request);
  // The application is about to read the status of the finished request.
  virtual void inspect(Request&) {}
  // The application has collected the finished request, or freed it.
  virtual void conclude(Request&) {}

  virtual bool persistent() const { return false; }
  virtual void start(Request&) { fail(MPI_ERR_REQUEST); }

  // These are for an unfinished operation while the job is frozen, and the last for the restored process.
  virtual void before_drain(Request&) {}
  // Brings it nearer to a state that can be saved, and says whether it is in one. Sends nothing.
  virtual bool settle(Request&) { return true; }
  virtual void forget_mpi(Request&) {}

  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form below is the matching one
  static void* operator new(std::size_t size) { return pool()->allocate(size); }
  static void operator delete(void* memory, std::size_t size) { pool()->deallocate(memory, size); }
};

class Request : public handles::Object<Request, MPI_Request, handles::Kind::Request> {
 public:
  enum class State : std::uint8_t {
    Inactive,  // persistent, and not started
    Native,    // nothing but `real` stands between it and Done
    Pending,
    Done,
    Spare,
  };
  // What the drain does with `real`.
  enum class Role : std::uint8_t {
    Send,            // completes it
    MatchedReceive,  // completes it
    Receive,         // tests it; a restart posts it again
    Other,           // leaves it to the operation
  };

  static MPI_Request null() { return MPI_REQUEST_NULL; }
  static Request& at(MPI_Request handle) {
    Request* const request = find(handle);
    if (request == nullptr || request->state == State::Spare) [[unlikely]]
      fail(MPI_ERR_REQUEST);
    return *request;
  }

  static Ref<Request> native(Role role, Comm* comm, MPI_Request real) {
    return Ref<Request>::adopt(create(State::Native, role, comm, real));
  }
  static Ref<Request> done(Comm* comm, const MPI_Status& status, int error = MPI_SUCCESS);
  static Ref<Request> driven_by(std::unique_ptr<Operation> operation, Comm* comm);

  // Native, with Role::Receive and no `real` yet.
  static Request& new_receive(Comm& comm) {
    if (spares_ == nullptr) {
      Request& made = create(State::Native, Role::Receive, &comm, MPI_REQUEST_NULL);
      made.may_be_spare = true;
      return made;
    }
    if (spares_->comm.get() != &comm) spares_->comm = Ref(&comm);
    return take_spare();
  }
  // The one that take_spare() would return, or null.
  static Request* next_spare() { return spares_; }
  static Request& take_spare() {
    Request& taken = *std::exchange(spares_, spares_->below_);
    taken.state = State::Native;
    return taken;
  }
  // Call before a communicator's handle is freed.
  static void drop_spares();
  // Ends Native requests whose real ones are gone, and which only the application holds.
  static void retire(std::span<Request* const> requests) {
    Request* top = spares_;
    for (Request* const request : requests) {
      if (request->may_be_spare && !request->comm->handle_freed()) [[likely]] {
        request->state = State::Spare;
        request->below_ = std::exchange(top, request);
      } else {
        spares_ = top;
        request->destroy();
        top = spares_;
      }
    }
    spares_ = top;
  }

  // One request, always Done, that the application gets for every send that is over at once. It is not
  // counted.
  static MPI_Request ended_send() {
    return ended_send_ != nullptr ? ended_send_->handle() : make_ended_send();
  }
  static bool has_ended_send() { return ended_send_ != nullptr; }
  void unreferenced() {
    if (this != ended_send_) destroy();
  }

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the rest is written only when it has a meaning
  Request(State first, Role its_role, Comm* its_comm, MPI_Request its_real)
      : state(first), role(its_role), real(its_real), comm(its_comm) {}

  // Polls once, and says whether it is Done.
  bool test();
  bool test_real();
  void cancel();
  void cancel_real();
  void finish(const MPI_Status& outcome, int code);
  void finish_as(const Request& part) { finish(part.status, part.error); }

  bool is_open() const { return state == State::Native || state == State::Pending; }
  MPI_Comm culprit() const { return comm ? comm->public_handle() : MPI_COMM_NULL; }

  State state;
  Role role;
  bool cancelling = false;
  bool may_be_spare = false;  // a receive without `kept_type`
  MPI_Request real;
  Ref<Comm> comm;
  std::unique_ptr<Operation> operation;

  // Role::Receive: what it takes to post it again, in its turn.
  Ref<handles::Datatype> kept_type;
  Data data;
  Peer source;
  std::uint64_t turn;

  // State::Done.
  MPI_Status status;
  int error;

 private:
  [[gnu::cold]] static MPI_Request make_ended_send();

  // Interposer state.
  static inline constinit Request* ended_send_ = nullptr;
  static inline constinit Request* spares_ = nullptr;  // a stack

  Request* below_;  // State::Spare
};

MPI_Status empty_status();
MPI_Status null_peer_status();
// Everything but MPI_ERROR, which the calls that complete one request leave alone. `out` may be ignored.
void copy_status(const MPI_Status& status, MPI_Status* out);

// The application has let go of `request`, or never had it. It lives until it is Done.
void detach(Ref<Request> request);
// Before the real MPI_Finalize: leaves the detached sends to MPI, and drops the spares.
void abandon_detached();

}  // namespace drain

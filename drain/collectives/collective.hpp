// How collectives pass the gate (seqnum/gate.hpp).
//
// A blocking collective waits at the gate, at a safe point, and then runs natively (blocking.hpp). A
// nonblocking one never waits: if the gate does not admit it, it is put off and started later, in its
// communicator's order. Each keeps its arguments, so one that a cut leaves unfinished can be started again
// after a restart.
#pragma once

#include <array>
#include <memory>

#include "drain/collectives/effects.hpp"
#include "drain/collectives/native_call.hpp"
#include "drain/requests/idle.hpp"
#include "drain/requests/request.hpp"
#include "handles/op.hpp"

namespace drain {

namespace detail {
// Interposer state: every blocking collective reads it.
extern constinit bool two_phase __attribute__((visibility("hidden")));
void enter_slowly(Comm& comm);
void wait_at_gate(seqnum::Counter& counter);
}  // namespace detail

inline void use_two_phase(bool on) { detail::two_phase = on; }

// Returns once the caller may make its native call, which it must do before the next safe point. Real handles
// must be read afterwards: this may return in a restored process.
inline void enter_collective(Comm& comm) {
  if (detail::two_phase || idle_tasks.any() || comm.is_replaying()) [[unlikely]] {
    detail::enter_slowly(comm);
  } else if (!handles::world.gate->pass(*comm.counter)) [[unlikely]] {
    detail::wait_at_gate(*comm.counter);
  }
}

// The same for a counter that belongs to no communicator.
void enter_collective(seqnum::Counter& counter);

// Before any other native call that may wait for a peer: that peer may be waiting for one of these.
void start_put_off_collectives();
void start_admitted_collectives();

// A nonblocking collective with its arguments.
class CollectiveCall {
 public:
  virtual ~CollectiveCall() = default;
  virtual int start(MPI_Comm real_comm, MPI_Request* real) = 0;
  // MPI has completed it without error.
  virtual void completed() {}

  void uses_type(MPI_Datatype type) { types_[types_[0] ? 1 : 0] = Ref(handles::Datatype::find(type)); }
  void uses_op(MPI_Op op) { op_ = Ref(handles::Op::find(op)); }
  bool calls_application() const { return static_cast<bool>(op_); }

  // That changes MPI's own state, so it cannot be started a second time.
  bool makes_communicator = false;
  Effects effects;

 private:
  std::array<Ref<handles::Datatype>, 2> types_;
  Ref<handles::Op> op_;
};

template <class Start>
std::shared_ptr<CollectiveCall> collective_call(Start start) {
  struct Bound final : CollectiveCall {
    explicit Bound(Start&& given) : bound(std::move(given)) {}
    int start(MPI_Comm real_comm, MPI_Request* real) override { return bound(real_comm, real); }
    Start bound;
  };
  return std::allocate_shared<Bound>(std::pmr::polymorphic_allocator<>(pool()), std::move(start));
}

Ref<Request> start_collective(Comm& comm, std::shared_ptr<CollectiveCall> call);
// Collective over `comm`.
Ref<Request> make_persistent_collective(Comm& comm, std::shared_ptr<CollectiveCall> call);

struct OpenNonblocking {
  std::vector<NativeCall> repeatable;  // a restart would start them
  std::vector<NativeCall> firm;
  bool makes_communicator = false;  // one that the drain would complete
};
OpenNonblocking open_nonblocking_collectives();

// While one is open, MPI's progress may call an interpreter, and must not be driven from a frozen thread.
bool interpreted_reduction_open();

}  // namespace drain

// What the generated entry points are made of.
//
// Each passes straight to MPI if MPI itself is the caller. Otherwise it opens a Call, runs its body, which
// throws on failure, and gives any error to the application's handler.
#pragma once

#include "base/export.hpp"
#include "drain/collectives/blocking.hpp"
#include "drain/messages/probe.hpp"
#include "handles/group.hpp"
#include "handles/session.hpp"
#include "pmpi/entry/arrays.hpp"
#include "pmpi/entry/conversion.hpp"
#include "pmpi/entry/effects.hpp"
#include "pmpi/entry/raise.hpp"

namespace pmpi {

using backend::mpi;
using handles::Access;
using handles::Call;
using handles::check;
using handles::Comm;
using handles::fail;
using handles::Ref;
using handles::required;

// Runs a native call that may block, letting other threads into the layer meanwhile.
template <class Native>
void natively(Native native) {
  int code = MPI_SUCCESS;
  {
    const handles::Unlocked unlocked;
    code = native();
  }
  check(code);
}

// The application's handle for a new object, or the null handle.
template <class T>
typename T::Handle hand_out(Ref<T> object) {
  return object ? object.disown().handle() : T::null();
}

// `make(&real)` runs the collective that is next on `counter`. Returns the communicator that it made.
template <class Make>
Ref<Comm> open_made(Ref<Comm> child, seqnum::Counter& counter, const char* function, Make make) {
  const seqnum::CommId call = seqnum::derive_id(counter.id(), counter.issued(), {});
  MPI_Comm real = MPI_COMM_NULL;
  make(&real);
  if (real == MPI_COMM_NULL) return {};
  child->open(real, call, function);
  return child;
}

// For members that have met.
template <class Native>
Ref<Comm> make_comm(Ref<Comm> child, seqnum::Counter& counter, const char* function, Native native) {
  return open_made(std::move(child), counter, function,
                   [&](MPI_Comm* real) { natively([&] { return native(real); }); });
}

template <class Native>
Ref<Comm> make_comm(Comm& parent, const char* function, Native native) {
  drain::enter_collective(parent);
  return open_made(parent.make_child(), *parent.counter, function, [&](MPI_Comm* real) {
    check(drain::run_constructor(*parent.counter, [&] { return native(real); }));
  });
}

// Windows and files have one each, whose counter counts their collective calls.
inline Ref<Comm> duplicate_of(Comm& parent, const char* purpose) {
  return make_comm(parent, purpose, [&](MPI_Comm* real) { return mpi.Comm_dup(parent.real, real); });
}

inline handles::Hints hints_of(MPI_Info info) {
  return handles::hints_of(handles::real_of<handles::Info>(info));
}

// A communicator that MPI has made out of the layer's sight, or that reaches another job.
MPI_Comm adopt_foreign(MPI_Comm real, const char* function);

inline void enter_unsaved(const char* function) {
  handles::refuse_checkpoints_for_good(function);
  drain::start_put_off_collectives();
}

// A handle that MPI returns. A null pointer stays one, for MPI to judge.
template <class T>
class Output {
 public:
  using Handle = typename T::Handle;

  explicit Output(Handle* out) : out_(out) {}
  Handle* get() { return out_ != nullptr ? &real_ : nullptr; }

  void adopt([[maybe_unused]] const char* function) {
    if (out_ == nullptr) return;
    if constexpr (std::is_same_v<T, Comm>) {
      *out_ = adopt_foreign(real_, function);
    } else if constexpr (std::is_same_v<T, drain::Request>) {
      *out_ = hand_out(T::native(T::Role::Other, nullptr, real_));
    } else if constexpr (requires { T::adopt(real_); }) {
      *out_ = T::adopt(real_);
    } else {
      *out_ = real_;
    }
  }

 private:
  Handle* out_;
  Handle real_ = T::null();
};

}  // namespace pmpi

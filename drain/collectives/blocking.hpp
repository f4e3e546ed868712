// Running a blocking collective natively, so that its rank can be saved while a peer has yet to call it.
// Each function follows enter_collective(), and returns MPI's error code. `native` must read real handles
// afresh, since it may be called again in a restored process.
#pragma once

#include "base/scope_exit.hpp"
#include "drain/collectives/collective.hpp"
#include "drain/collectives/native_call.hpp"
#include "drain/collectives/part_log.hpp"

namespace drain {

namespace detail {
// Returns once all that came before the call has been issued again.
void await_turn(const NativeCall& call);
// Interposer state.
extern constinit int open_constructors;
}  // namespace detail

// `native` destroys no input, or else `input` has it.
template <class Native>
int run_repeatably(const seqnum::Counter& counter, const Native& native, const InputCopy* input = nullptr) {
  for (const NativeCall call{&counter, counter.issued()};;) {
    const int code = call_leavably(call, native);
    if (code != kIssueAgain) [[likely]]
      return code;
    detail::await_turn(call);
    if (input != nullptr) input->put_back();
  }
}

// The same for a call that makes a communicator.
template <class Native>
int run_constructor(const seqnum::Counter& counter, const Native& native) {
  ++detail::open_constructors;
  const base::ScopeExit leave([] { --detail::open_constructors; });
  return run_repeatably(counter, native);
}

inline int barrier(Comm& comm) {
  return run_repeatably(*comm.counter, [&] { return mpi.Barrier(comm.real); });
}

// In place of enter_collective(), for a call that cannot be issued again. Its members wait for each other in
// a barrier, which can. Throws on failure.
void enter_together(Comm& comm);

namespace detail {
bool should_meet(const Comm& comm);
}  // namespace detail

// What is only received is logged while the rank would wait anyway, and what is sent once it is on its way.
constexpr bool logs_first(const Effects& effects) {
  return !effects.part.sends || effects.overwritten.count != 0;
}

template <class Native>
int run_blocking(Comm& comm, const Effects& effects, const Native& native) {
  const auto run_once = [&] {
    const handles::Unlocked unlocked;
    return native();
  };
  if (effects.meets_first) [[unlikely]] {
    const int code = detail::should_meet(comm) ? barrier(comm) : MPI_SUCCESS;
    return code != MPI_SUCCESS ? code : run_once();
  }
  if (!handles::world.checkpointing) return run_once();
  const bool logs = can_be_replayed(comm, effects.part) && thread_may_log();
  const InputCopy input(effects.overwritten);
  if (logs && logs_first(effects)) part_log.add(comm, effects.part, true);
  const int code = input.is_whole() ? run_repeatably(*comm.counter, native, &input) : run_once();
  if (logs && !logs_first(effects) && code == MPI_SUCCESS) part_log.add(comm, effects.part, true);
  if (code != MPI_SUCCESS) [[unlikely]]
    part_log.drop({comm.counter, comm.counter->issued()});
  return code;
}

}  // namespace drain

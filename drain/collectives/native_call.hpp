// Being saved inside a native collective, while it waits for a member that has yet to call it.
//
// The thread stops where MPI polls its network (process/mpi_half/progress.hpp). The live rank goes on waiting
// afterwards. In a restored one the frames of the old MPI are dropped, and the native call seems to return
// kIssueAgain. The unwinder finds the place to return to, so a call pays only for saying what it is.
#pragma once

#include <climits>
#include <vector>

#include "seqnum/gate.hpp"

namespace drain {

inline constexpr int kIssueAgain = INT_MIN;

// It lies in the frame that calls MPI.
struct NativeCall {
  const seqnum::Counter* counter;
  seqnum::Seq number;
};

namespace detail {
// Interposer state: the call that this thread is in, if a restart could issue it again.
extern constinit thread_local const NativeCall* native_call
    __attribute__((tls_model("initial-exec"), visibility("hidden")));
int call_leavably(const NativeCall& what, int (*native)(const void*), const void* argument);
}  // namespace detail

// `native` must be one call of MPI and no more, since it is inlined.
template <class Native>
[[gnu::always_inline]] inline int call_leavably_inline(const seqnum::Counter& counter, Native native) {
  const NativeCall call{&counter, counter.issued()};
  detail::native_call = &call;
  const int code = native();
  detail::native_call = nullptr;
  return code;
}

// For any `native`. It runs without the layer's lock. If it is left, its destructors do not run.
template <class Native>
int call_leavably(const NativeCall& what, const Native& native) {
  return detail::call_leavably(
      what, [](const void* closure) -> int { return (*static_cast<const Native*>(closure))(); }, &native);
}

// Once, before MPI starts.
void stop_inside_collectives();
// For a thread that has been left and cannot issue its call again yet. Without the layer's lock.
void offer_safe_point(const NativeCall& call);
// While frozen.
std::vector<NativeCall> calls_stopped_in();
// In a restored process.
void leave_native_calls();

}  // namespace drain

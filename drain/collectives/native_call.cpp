#include "drain/collectives/native_call.hpp"

#include <mutex>

#include "base/immortal.hpp"
#include "base/scope_exit.hpp"
#include "handles/call.hpp"
#include "handles/world.hpp"
#include "platform/return_point.hpp"
#include "process/mpi_half/progress.hpp"

namespace drain {
namespace {

// MPI also polls in the middle of its work. So many polls in a row from one frame show that it only waits.
constexpr int kPollsOfAWait = 16;

// Interposer state.
struct StoppedCalls {
  std::mutex mutex;
  std::vector<const NativeCall*> calls;
  std::atomic<unsigned> restarts = 0;
};
StoppedCalls& stopped_calls() { return base::immortal<StoppedCalls>(); }

// Interposer state.
struct Polling {
  const void* frame = nullptr;
  int polls = 0;
};
constinit thread_local Polling polling __attribute__((tls_model("initial-exec")));

void before_progress(bool locks_for_threads) {
  const NativeCall* const call = detail::native_call;
  if (call == nullptr || !call->counter->is_beyond_floor(call->number)) return;
  if (!handles::inside_mpi() || handles::in_callback()) return;
  if (locks_for_threads && handles::world.provided == MPI_THREAD_MULTIPLE) return;
  if (polling.frame != __builtin_frame_address(0)) polling = {__builtin_frame_address(0)};
  if (++polling.polls < kPollsOfAWait) return;
  polling = {};

  const std::optional<arch::ReturnPoint> caller = arch::return_point_of_owner(call);
  if (!caller) return;
  const unsigned restarts = stopped_calls().restarts;
  detail::native_call = nullptr;
  offer_safe_point(*call);
  if (stopped_calls().restarts != restarts) arch::return_to(*caller, kIssueAgain);
  detail::native_call = call;
}

}  // namespace

constinit thread_local const NativeCall* detail::native_call = nullptr;

[[gnu::noinline]] int detail::call_leavably(const NativeCall& what, int (*native)(const void*),
                                            const void* argument) {
  const handles::Unlocked unlocked;
  const NativeCall call = what;
  const base::ScopeExit leave([] { native_call = nullptr; });
  native_call = &call;
  int (*volatile const opaque)(const void*) = native;  // inlined, it would get kIssueAgain in the middle
  return opaque(argument);
}

void stop_inside_collectives() { process::visit_progress_with(before_progress); }

// Before a floor the members wait for this call to end, and cannot freeze until it has.
void offer_safe_point(const NativeCall& call) {
  if (!call.counter->is_beyond_floor(call.number)) return;
  StoppedCalls& stopped = stopped_calls();
  std::unique_lock lock(stopped.mutex);
  stopped.calls.push_back(&call);
  lock.unlock();
  process::safe_point();
  lock.lock();
  std::erase(stopped.calls, &call);
}

std::vector<NativeCall> calls_stopped_in() {
  const std::lock_guard lock(stopped_calls().mutex);
  std::vector<NativeCall> calls;
  for (const NativeCall* call : stopped_calls().calls) calls.push_back(*call);
  return calls;
}

void leave_native_calls() { ++stopped_calls().restarts; }

}  // namespace drain

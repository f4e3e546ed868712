#include "handles/call.hpp"

#include <sched.h>

#include <mutex>

namespace handles {
namespace {

constexpr unsigned kThreaded = 1;  // in call_mode

// What leaving a call has to undo.
constexpr unsigned kNested = 1;
constexpr unsigned kLocked = 2;

// Interposer state: the lock of MPI_THREAD_MULTIPLE.
struct LayerLock {
  std::mutex mutex;
  std::atomic<int> waiters = 0;
};
constinit LayerLock layer_lock;

// Interposer state.
struct CallingThread {
  bool holds_lock = false;
  int nesting = 0;  // calls into the layer from callbacks that MPI made
};
constinit thread_local CallingThread calling_thread __attribute__((tls_model("initial-exec")));

void lock() {
  if (!layer_lock.mutex.try_lock()) {
    layer_lock.waiters.fetch_add(1, std::memory_order_relaxed);
    layer_lock.mutex.lock();
    layer_lock.waiters.fetch_sub(1, std::memory_order_relaxed);
  }
  calling_thread.holds_lock = true;
}

void unlock() {
  calling_thread.holds_lock = false;
  layer_lock.mutex.unlock();
}

bool should_park() {
  return process::parking_wanted.load(std::memory_order_relaxed) && calling_thread.nesting == 0;
}

}  // namespace

constinit std::atomic<unsigned> call_mode = 0;

void use_lock(bool on) { call_mode.store(on ? kThreaded : 0); }

bool in_callback() { return calling_thread.nesting != 0; }

void pause() {
  const bool contended = layer_lock.waiters.load(std::memory_order_relaxed) != 0;
  if (!contended && !should_park()) return;
  const Unlocked unlocked;
  if (should_park()) process::safe_point();
  if (contended) ::sched_yield();
}

unsigned Call::enter_slowly(Access access) {
  unsigned undo = 0;
  if (process::where == process::Where::Callback) {
    ++calling_thread.nesting;
    undo |= kNested;
  }
  process::set_where(process::Where::InsideMpi);
  if (should_park()) process::safe_point();
  if (access == Access::Writes && (call_mode.load(std::memory_order_relaxed) & kThreaded) != 0 &&
      !calling_thread.holds_lock) {
    lock();
    undo |= kLocked;
  }
  return undo;
}

void Call::leave_slowly(unsigned undo) {
  if ((undo & kLocked) != 0) unlock();
  if ((undo & kNested) != 0) --calling_thread.nesting;
  process::set_where((undo & kNested) != 0 ? process::Where::Callback : process::Where::Application);
}

// Inside a reduction function the lock stays: MPI may hold its own, which the next thread in would wait for.
bool Unlocked::let_go() {
  if (!calling_thread.holds_lock || calling_thread.nesting != 0) return false;
  unlock();
  return true;
}

void Unlocked::take_again() { lock(); }

}  // namespace handles

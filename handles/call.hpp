// The scope of one call from the application into the layer.
//
// Invariant: while a Call lives its thread is InsideMpi, so it is parked only at the safe points that the
// layer offers, and no real handle may be kept on the stack across one. Under MPI_THREAD_MULTIPLE one lock
// guards all of the layer's state. It is let go around native blocking calls, at safe points and around the
// application's callbacks. With fewer threads there is no lock.
#pragma once

#include <atomic>

#include "process/threads/thread_state.hpp"

namespace handles {

// Interposer state. Nonzero when calls need more than the fast path, as they do with threads.
extern constinit std::atomic<unsigned> call_mode __attribute__((visibility("hidden")));

void use_lock(bool on);

inline bool inside_mpi() { return process::where == process::Where::InsideMpi; }

// True if a thread that waits in the layer has to call pause() between its polls.
inline bool pause_wanted() {
  return call_mode.load(std::memory_order_relaxed) != 0 ||
         process::parking_wanted.load(std::memory_order_relaxed);
}

// Lets other threads into the layer, and offers a safe point. May return in a restored process.
void pause();

// Whether a frame of MPI is below the present call, as in a reduction function. It has no safe points.
bool in_callback();

// Calls that only read handles need no lock, so a reduction function may make them whatever its thread holds.
enum class Access { Reads, Writes };

class [[nodiscard]] Call {
 public:
  [[gnu::always_inline]] explicit Call(Access access = Access::Writes) {
    if (process::where != process::Where::Application || pause_wanted()) [[unlikely]] {
      undo_ = enter_slowly(access);
    } else {
      process::set_where(process::Where::InsideMpi);
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  [[gnu::always_inline]] ~Call() {
    if (undo_ != 0) [[unlikely]] {
      leave_slowly(undo_);
    } else {
      process::set_where(process::Where::Application);
    }
  }

 private:
  static unsigned enter_slowly(Access access);
  static void leave_slowly(unsigned undo);

  unsigned undo_ = 0;
};

// Around a native call that may block. Translate the arguments first, or touch nothing that others change.
class [[nodiscard]] Unlocked {
 public:
  Unlocked() : was_locked_(call_mode.load(std::memory_order_relaxed) != 0 && let_go()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    if (was_locked_) [[unlikely]]
      take_again();
  }

 private:
  static bool let_go();
  static void take_again();

  bool was_locked_;
};

// Around a callback that the layer itself makes. No frame of MPI is below it, so it is application code like
// any other: it may communicate, and a checkpoint may be taken while it runs.
class [[nodiscard]] Outside {
 public:
  Outside() : where_(in_callback() ? process::Where::Callback : process::Where::Application) {}

 private:
  Unlocked unlocked_;
  process::ScopedWhere where_;
};

}  // namespace handles

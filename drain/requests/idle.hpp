// What a thread does between its polls, whatever it waits for. Work that only the layer can move on, such as
// a collective that was put off, is done here, since a peer may be waiting for it.
#pragma once

#include <array>

#include "handles/call.hpp"

namespace drain {

// In the order in which they run.
enum class IdleTask : unsigned {
  FinishReplays,
  StartPutOffCollectives,
  AnswerLateNotices,
  PairPartitionedReceives
};

// The tasks that are due. Each runs between all polls until it is removed, which it may do itself.
class IdleTasks {
 public:
  bool any() const { return due_ != 0; }
  bool has(IdleTask task) const { return (due_ & bit_of(task)) != 0; }

  void add(IdleTask task, void (*function)()) {
    functions_[static_cast<unsigned>(task)] = function;
    due_ |= bit_of(task);
  }
  void remove(IdleTask task) { due_ &= ~bit_of(task); }

 private:
  friend void run_due_idle_tasks();

  static unsigned bit_of(IdleTask task) { return 1U << static_cast<unsigned>(task); }

  unsigned due_ = 0;
  std::array<void (*)(), static_cast<unsigned>(IdleTask::PairPartitionedReceives) + 1> functions_{};
};

// Interposer state: every call that waits looks at it.
extern constinit IdleTasks idle_tasks __attribute__((visibility("hidden")));

void run_due_idle_tasks();

// For a call that polls once and returns.
inline void run_idle_tasks() {
  if (idle_tasks.any()) [[unlikely]]
    run_due_idle_tasks();
}

// While this is false a waiting thread may skip idle(), and so keep real handles on its stack.
inline bool idle_wanted() {
  if (idle_tasks.any()) [[unlikely]]
    return true;
  return handles::pause_wanted();
}

// Between two polls. Has a safe point.
inline void idle() {
  run_idle_tasks();
  if (handles::pause_wanted()) [[unlikely]]
    handles::pause();
}

// As idle(), for a wait on something that is not MPI's: keeps MPI progressing and gives way to the control
// thread.
void idle_politely();

}  // namespace drain

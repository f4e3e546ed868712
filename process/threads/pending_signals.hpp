// The signals that wait for the process or for one of its threads, with their values and in their order. A
// fork carries none.
//
// The kernel tells of a signal only as it hands it over. So each is taken, and queued again at once.
#pragma once

#include <csignal>
#include <span>
#include <vector>

#include "process/threads/parking.hpp"

namespace process {

// For the lead thread, while every other is parked.
class PendingSignals {
 public:
  // `from_timers`: signals that the program is owed even if it does not block them. So it is owed those that
  // `kin`, the rank's other processes, have sent during the pause.
  static PendingSignals look(SignalMask from_timers, std::span<const pid_t> kin);
  bool have_grown() const;

  // In a restored process.
  void send_again(std::span<const NewThreadId> threads) const;

 private:
  struct Queue {
    pid_t thread;  // 0: the process
    SignalMask seen;
    std::vector<siginfo_t> signals;
  };

  std::vector<Queue> queues_;
  SignalMask left_alone_ = 0;  // of those for the process
};

}  // namespace process

// How a writer holds its rank while memory is short.
//
// It sends each thread a message (process/threads/messages.hpp), and the thread sleeps in the signal's
// handler, wherever it was. The message names a descriptor of the sending thread, and the hold lasts for as
// long as that is a directory. So it ends with the writer, however that dies, and a message that comes late
// does nothing. Unlike SIGSTOP, this is seen by neither the program nor its parent, and leaves the control
// thread and the lock's heartbeat running.
//
// Images hold this code: the message can never change.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>

#include "base/scoped_fd.hpp"

namespace criu_bridge {

inline constexpr std::uint8_t kHoldMessage = 32;

// In the rank, with the message's value. Async-signal-safe.
void sit_out_hold(std::uint64_t value);

// For one thread of the writer. Throws base::Error.
class Hold {
 public:
  explicit Hold(pid_t rank);

  bool is_on() const { return is_on_; }
  // Call it again and again, for the threads that were just being started.
  void apply();
  void lift();

 private:
  pid_t rank_;
  base::ScopedFd directory_;
  base::ScopedFd other_;
  base::ScopedFd flag_;  // a copy of one of those two
  std::set<pid_t> told_;
  bool is_on_ = false;
};

}  // namespace criu_bridge

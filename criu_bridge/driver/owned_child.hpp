#pragma once

#include <sys/wait.h>

#include <csignal>
#include <optional>

#include "criu_bridge/child.hpp"
#include "criu_bridge/lifeline.hpp"

namespace criu_bridge {

// A child process that is killed when this object or this process goes away.
class OwnedChild {
 public:
  explicit OwnedChild(pid_t pid) : pid_(pid), lifeline_(pid) {}
  OwnedChild(const OwnedChild&) = delete;
  OwnedChild& operator=(const OwnedChild&) = delete;
  ~OwnedChild() {
    if (ended()) return;
    ::kill(pid_, SIGKILL);
    wait();
  }

  pid_t pid() const { return pid_; }

  // Its wait status, once it has ended.
  std::optional<int> ended() {
    if (int status = 0; !status_ && ::waitpid(pid_, &status, WNOHANG | __WALL) == pid_) status_ = status;
    return status_;
  }

  int wait() {
    if (!status_) status_ = reap(pid_);
    return *status_;
  }

 private:
  pid_t pid_;
  std::optional<int> status_;
  Lifeline lifeline_;
};

}  // namespace criu_bridge

// Wakes the control thread, from any thread or from a signal handler. Everything here but the constructor is
// async-signal-safe.
#pragma once

#include "base/scoped_fd.hpp"

namespace control {

class Doorbell {
 public:
  // The newest doorbell of a process is the one that note_signal() rings. Throws base::Error.
  Doorbell();
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;
  ~Doorbell();

  int fd() const { return fd_.get(); }
  void ring() const;
  void silence() const;
  // Has note_signal() been called since the last time?
  static bool take_signal();
  // The SIGTERMs that note_termination() has told of since the last time, as a sum of these.
  static constexpr int kFirst = 1;
  static constexpr int kSecond = 2;
  static int take_terminations();
  // In the restored process: forgets the descriptor, and any signal that was meant for the old process.
  void disown();

 private:
  base::ScopedFd fd_;
  int pid_;
};

}  // namespace control

// Launchers kill the ranks too soon after a SIGTERM for a large checkpoint: Open MPI's after a sleep of two
// seconds, and Hydra as soon as it finds that a wrapper has died of the signal. So one that is about to is
// kept stopped. Any other runs on, since the ranks' output needs it.
#pragma once

#include <sys/types.h>

#include <vector>

namespace cli {

class CountdownPause {
 public:
  CountdownPause() = default;
  CountdownPause(const CountdownPause&) = delete;
  CountdownPause& operator=(const CountdownPause&) = delete;
  ~CountdownPause() { end(); }

  // Stops all among this process's descendants, at once, before they learn of a wrapper's death.
  void begin();
  // Sorts them out. Call it a few times a second.
  void look();
  // Returns whether any was about to kill.
  bool end();

 private:
  struct Launcher {
    pid_t pid;
    bool is_stopped = false;

    void set_stopped(bool stopped);
  };

  std::vector<Launcher> launchers_;
};

}  // namespace cli

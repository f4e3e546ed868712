// Open MPI's launcher answers a SIGTERM by sleeping for two seconds and then killing the ranks, which is too
// soon for a large checkpoint. So a launcher that is found in that sleep is kept stopped.
// Any other runs on, since the ranks' output needs them.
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

  // Stops all among this process's descendants, at once: the death of a wrapper would cut their sleep short.
  void begin();
  // Sorts them out. Call it a few times a second.
  void look();
  // Returns whether any was in that sleep.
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

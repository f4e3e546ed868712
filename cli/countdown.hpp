// Open MPI's launcher answers a SIGTERM by sleeping for two seconds and then killing the ranks, which is too
// soon for a large checkpoint. While this object lives, launchers that were found in that sleep stay stopped.
// Others are left alone, since the ranks' output needs them.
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

  // Among this process's descendants. Call it a few times a second.
  void look();
  // Returns whether any was stopped.
  bool end();

 private:
  std::vector<pid_t> stopped_;
};

}  // namespace cli

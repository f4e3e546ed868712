// Standard input that gives again what has been read from it.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/scoped_fd.hpp"

namespace streams {

// So much fits into the pipe that a rank reads, where a checkpoint can save it.
inline constexpr int kInputPipeSize = 1 << 20;

// Makes descriptor 0 a pipe that yields `first`, and then what comes from `rest`, if that is open. Throws
// base::Error.
void feed_input(std::string_view first, base::ScopedFd rest);

// For `ckptpmpi run`: gives each launch the whole of its standard input. Everything throws base::Error.
class RepeatedInput {
 public:
  // What comes through a pipe is kept in a nameless file in `directory`.
  explicit RepeatedInput(std::string directory);
  RepeatedInput(const RepeatedInput&) = delete;
  RepeatedInput& operator=(const RepeatedInput&) = delete;
  ~RepeatedInput();

  // Before each launch: descriptor 0 then yields the input from its start.
  void rewind();

 private:
  void end_feeder();

  std::string directory_;
  off_t start_;          // in a file; negative otherwise
  base::ScopedFd pipe_;  // the real input, if it is a pipe or a socket
  base::ScopedFd copy_;
  base::ScopedFd order_to_end_;
  pid_t feeder_ = 0;
};

}  // namespace streams

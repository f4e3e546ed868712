// Things that work but cannot be saved. While one lives, a checkpoint is refused by the function's name.
#pragma once

#include <memory>
#include <string>

namespace handles {

class Blocker {
 public:
  // `function` is a literal. `until` continues "... until", as in "its communicator is freed".
  Blocker(const char* function, const char* until);
  Blocker(const Blocker&) = delete;
  Blocker& operator=(const Blocker&) = delete;
  ~Blocker();

  // Empty if no blocker lives.
  static std::string refusal();

 private:
  const char* function_;
  const char* until_;
};

// For a function that leaves state in MPI of which the layer knows nothing.
void block_for_good(const char* function);

}  // namespace handles

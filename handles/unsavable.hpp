// Things that work but cannot be saved. While one lives, a checkpoint is refused by the function's name.
#pragma once

#include <memory>
#include <string>

namespace handles {

class Unsavable {
 public:
  // `function` is a literal. `until` continues "... until", as in "its communicator is freed".
  Unsavable(const char* function, const char* until);
  Unsavable(const Unsavable&) = delete;
  Unsavable& operator=(const Unsavable&) = delete;
  ~Unsavable();

  // Empty if nothing stands in the way of a checkpoint.
  static std::string refusal();

 private:
  const char* function_;
  const char* until_;
};

// For a function that leaves state in MPI of which the layer knows nothing.
void refuse_checkpoints_for_good(const char* function);

}  // namespace handles

// A Slurm job's time limit can change while it runs. Rank 0 asks only when it starts, since a child process
// would disturb the program later. So `ckptpmpi run` goes on asking, and tells it.
#pragma once

#include <future>
#include <string>
#include <thread>

namespace cli {

// Outside Slurm it does nothing. While it lives, the environment must not be changed.
class LimitWatch {
 public:
  explicit LimitWatch(const std::string& dir);
  LimitWatch(const LimitWatch&) = delete;
  LimitWatch& operator=(const LimitWatch&) = delete;
  ~LimitWatch();

 private:
  std::promise<void> end_;
  std::thread thread_;
};

}  // namespace cli

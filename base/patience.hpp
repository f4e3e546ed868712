// A time limit that does not run while this process is stopped, as it is when Slurm suspends a job.
//
// Its owner must ask at least once a second. A longer gap between two questions counts for little.
#pragma once

#include <algorithm>
#include <utility>

#include "base/clock.hpp"

namespace base {

class Patience {
 public:
  explicit Patience(Seconds limit) : limit_(limit) {}

  bool has_run_out() {
    constexpr Seconds kLongestGap{2};
    const Clock::time_point now = Clock::now();
    used_ += std::min<Seconds>(now - std::exchange(last_asked_, now), kLongestGap);
    return used_ > limit_;
  }

  void renew() { *this = Patience(limit_); }
  Seconds used() const { return used_; }

 private:
  Seconds limit_;
  Seconds used_{};
  Clock::time_point last_asked_ = Clock::now();
};

}  // namespace base

// CKPT_INTERVAL=auto: the interval that loses the least time, to checkpoints and to failures together.
//
// It follows from what a checkpoint costs and how often the job fails. Rank 0 measures both, and keeps them
// in a file for later launches and for `ckptpmpi status`. A launch has failed if it ended without being
// saved: not at a stop, nor for a SIGTERM, nor by finishing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace job {

// Daly's refinement of Young's sqrt(2 * cost * mtbf), from the start of one checkpoint to that of the next.
base::Seconds best_interval(base::Seconds cost, base::Seconds mtbf);

// All that an interval is chosen from.
struct IntervalBasis {
  std::optional<base::Seconds> cost;  // from request to durable; none until one has been measured
  base::Seconds host_mtbf{};
  std::uint64_t hosts = 1;
  std::uint64_t failures = 0;
  base::Seconds time_run{};  // over all launches

  // Of the job: what its hosts lead one to expect, or what it has shown if that is shorter.
  base::Seconds mtbf() const;
  base::Seconds interval() const;
  // "every 12 min: a checkpoint takes ..."
  std::string describe() const;
};

// For rank 0 of a launch that holds the lock. A file that cannot be read or written costs only the history.
class AutoInterval {
 public:
  struct Start {
    base::Seconds host_mtbf;
    int hosts = 1;
    base::Clock::time_point launched;
    std::optional<base::Seconds> last_cost;  // by the newest manifest, for a job that has no history
  };

  // Making another within the same launch counts no failure.
  AutoInterval(std::string dir, const Start& start);

  const IntervalBasis& basis() const { return basis_; }
  // After each commit. `is_last`: the launch is about to end, and will have lost nothing.
  void note_checkpoint(base::Seconds cost, bool is_last);

 private:
  void record(bool is_saved);

  std::string dir_;
  base::Clock::time_point launched_;
  std::uint64_t launch_ = 0;
  base::Seconds earlier_launches_{};
  IntervalBasis basis_;
};

// That of the launch which has the lock; nothing unless it has CKPT_INTERVAL=auto. Throws base::Error.
std::optional<IntervalBasis> present_interval(const std::string& dir);

// For a job that has finished or is discarded.
void forget_failures(const std::string& dir);

}  // namespace job

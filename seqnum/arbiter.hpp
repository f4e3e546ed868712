// The root's choice of the next wave of one negotiation. A pure state machine.
//
// In a correct program a needy rank never depends on a collective that some member has yet to vote for, since
// any collective may synchronise. Some programs lean on one not doing so. When the needy ranks have stood
// still for a while the arbiter therefore pushes: it admits what was voted for, unanimous or not. Pushes come
// faster while they bring no progress, for the program may need many, and slower once they do, so that a rank
// which is merely slow can catch up.
//
// Long before the first push it tries a lowered cut, which waits for nobody. Commits pause just before, so
// that the floors are taken from ranks at rest. A try that fails has held the job up, so the next comes
// later.
#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "seqnum/wave.hpp"

namespace seqnum {

class Arbiter {
 public:
  // The outcome of a wave.
  void take(Standing standing, base::Deadline now);
  // The wave to begin now, if any. `stirred`: some rank has news.
  std::optional<Poll> next(bool stirred, base::Deadline now);
  // Why the lowered cut has failed.
  void note_obstacle(std::string obstacle) { obstacle_ = std::move(obstacle); }
  bool has_obstacle() const { return !obstacle_.empty(); }
  // When next() changes its answer by itself.
  base::Deadline alarm() const;
  // Such as "rank 3 on MPI_COMM_WORLD (...) and 2 more ranks". Empty if no rank is known to be behind.
  std::string waits_for() const;

 private:
  static constexpr base::Clock::duration kFirstStall = std::chrono::milliseconds(500);
  static constexpr base::Clock::duration kShortestStall = std::chrono::milliseconds(10);
  static constexpr base::Clock::duration kFirstLowering = std::chrono::milliseconds(40);
  static constexpr base::Clock::duration kLatestLowering = std::chrono::seconds(4);
  static constexpr base::Clock::duration kCalm = std::chrono::milliseconds(10);

  base::Deadline push_at() const;

  std::optional<Standing> standing_;  // none: the last one has been acted on for good
  bool is_stale_ = false;             // a lowered cut has been tried since
  base::Deadline lower_at_ = kNever;
  base::Clock::duration lower_after_ = kFirstLowering;
  std::string obstacle_;
  base::Deadline still_since_;
  base::Clock::duration full_stall_ = kFirstStall;
  base::Clock::duration stall_ = kFirstStall;
  bool pushed_ = false;  // since the last progress
};

}  // namespace seqnum

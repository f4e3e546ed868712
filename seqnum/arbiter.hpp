// The root's choice of the next wave of one negotiation. A pure state machine.
//
// In a correct program a needy rank never depends on a collective that some member has yet to vote for, since
// any collective may synchronise. Some programs lean on one not doing so. When the needy ranks have stood
// still for a while the arbiter therefore pushes: it admits what was voted for, unanimous or not. Pushes come
// faster while they bring no progress, for the program may need many, and slower once they do, so that a rank
// which is merely slow can catch up.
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
  // When next() changes its answer by itself.
  base::Deadline alarm() const;
  // Such as "rank 3 on MPI_COMM_WORLD (...) and 2 more ranks". Empty if no rank is known to be behind.
  std::string waits_for() const;

 private:
  static constexpr base::Clock::duration kFirstStall = std::chrono::milliseconds(500);
  static constexpr base::Clock::duration kShortestStall = std::chrono::milliseconds(10);

  std::optional<Standing> standing_;  // none: the last one has been acted on for good
  base::Deadline still_since_;
  base::Clock::duration full_stall_ = kFirstStall;
  base::Clock::duration stall_ = kFirstStall;
  bool pushed_ = false;  // since the last progress
};

}  // namespace seqnum

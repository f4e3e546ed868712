// How a shepherd waits for others. No time counts during which it was stopped.
#pragma once

#include <string>
#include <vector>

#include "base/patience.hpp"

namespace shepherd {

// One wait. It tells the user for whom after a few seconds, and then ever less often.
class Wait {
 public:
  // Naps are short at first and grow, so that a wait costs a sixteenth more and a file server little.
  base::Seconds next_nap(base::Seconds shortest = base::Seconds(0.001));
  base::Seconds so_far();
  // True about once a second, from the first second on: for what is too dear to ask at each turn.
  bool is_time_to_look();
  void report(const std::vector<int>& ranks, const char* what);

 private:
  base::Patience clock_{base::Seconds::max()};
  base::Seconds next_look_{1};
  base::Seconds next_report_{3};
};

// A launcher takes far longer than this to start its ranks.
inline constexpr base::Seconds kShortestNapToJoin{0.01};

// The wait for ranks that have yet to come to the meeting.
class WaitToJoin {
 public:
  WaitToJoin(const std::string& place, int ranks, base::Seconds patience);

  // Throws base::Error, naming a rank, once it is clear that it will not come.
  void require_hope(const std::vector<int>& missing, bool is_speaker);
  base::Seconds next_nap() { return wait_.next_nap(kShortestNapToJoin); }

 private:
  int ranks_;
  base::Seconds patience_;
  base::Seconds patience_with_other_hosts_;
  Wait wait_;
  std::size_t missing_ = 0;
  base::Seconds last_progress_{};
  int looks_at_absence_ = 0;
};

}  // namespace shepherd

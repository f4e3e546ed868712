#pragma once

#include <chrono>

namespace base {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Seconds = std::chrono::duration<double>;

inline Deadline deadline_in(Seconds span) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
}

inline double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

}  // namespace base

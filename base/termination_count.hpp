// Tells a second SIGTERM from a copy of the first. Async-signal-safe.
//
// A batch system signals every process of a job, and launchers, wrappers and shepherds each pass their own
// signal on. So one SIGTERM reaches a rank several times: directly, and relayed by its ancestors, of which
// Open MPI's daemon waits a second.
#pragma once

#include <atomic>

#include "base/clock.hpp"

namespace base {

class TerminationCount {
 public:
  enum class Route { Direct, Relayed };
  enum class Kind { First, Copy, Second };

  Kind add(Route route) {
    const Clock::time_point now = Clock::now();
    const bool is_first_relayed = route == Route::Relayed && !has_been_relayed_.exchange(true);
    Clock::time_point last{};
    if (last_.compare_exchange_strong(last, now)) return Kind::First;
    const Seconds spread = route == Route::Direct ? kDirectSpread : kRelayedSpread;
    if (now - last < (is_first_relayed ? kSlowestRelay : spread)) return Kind::Copy;
    last_ = now;
    return Kind::Second;
  }

  void reset() {
    last_ = Clock::time_point{};
    has_been_relayed_ = false;
  }

 private:
  static constexpr Seconds kDirectSpread{0.2};
  static constexpr Seconds kRelayedSpread{0.8};
  static constexpr Seconds kSlowestRelay{2.5};

  std::atomic<Clock::time_point> last_{};  // that was no copy
  std::atomic<bool> has_been_relayed_ = false;
};

}  // namespace base

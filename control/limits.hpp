// How long each phase of a checkpoint may take. The root enforces these, since it can say whom it waited for.
// Each rank enforces them too, a little later, so that it runs on even if the root has gone silent.
#pragma once

#include <algorithm>

#include "base/clock.hpp"
#include "control/attempt.hpp"

namespace control {

inline constexpr base::Seconds kGrace{5};

inline base::Deadline after(base::Deadline start, base::Seconds span) {
  return start + std::chrono::duration_cast<base::Clock::duration>(span);
}

// For one round of the drain, or between two signs of life from the image writers. CKPT_TIMEOUT is about the
// cut: a short one must not give up a checkpoint that is merely large.
inline base::Seconds limit_after_cut(Phase phase, base::Seconds timeout) {
  return std::max(timeout, base::Seconds(phase == Phase::Writing ? 600 : 120));
}

}  // namespace control

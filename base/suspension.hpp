// CRIU fails if a process that it works on is stopped, as all of a job's are when Slurm suspends it. Such a
// failure's text has this mark, and the work is then done again.
#pragma once

#include <string_view>

namespace base {

inline constexpr std::string_view kWhileSuspended = " (the job was suspended meanwhile)";

inline bool blames_suspension(std::string_view failure) {
  return failure.find(kWhileSuspended) != std::string_view::npos;
}

}  // namespace base

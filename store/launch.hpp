// Whether a launch starts afresh, resumes, or must not run.
//
// Every process that loads the library asks, shells and helpers included, and all ranks must get the same
// answer. So the decision has no side effects and does not look at the lock, which one rank of this very
// launch may hold already. Whoever then takes the lock (Job::start, or the first shepherd) refuses a second
// job.
#pragma once

#include <optional>
#include <string>

#include "base/settings.hpp"
#include "store/identity.hpp"

namespace store {

struct Launch {
  enum class Action { Fresh, Resume, Skip, Refuse };

  Action action = Action::Fresh;
  std::string message;       // Refuse: why, and the way out. Skip: what to tell the user.
  bool is_this_job = false;  // the directory holds this very program's job: refusing before main is safe
};

// Never throws. Resume and Skip are given only to a process with the job's identity.
Launch decide_launch(const base::Settings& settings, const JobIdentity& identity, std::optional<int> ranks);

}  // namespace store

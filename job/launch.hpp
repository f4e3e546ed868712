// Whether a launch starts afresh, resumes, or must not run.
//
// Every process that loads the library asks, shells and helpers included, and all ranks must get the same
// answer. So the decision has no side effects and does not look at the lock, which one rank of this very
// launch may hold already. Whoever then takes the lock (Job::start, or the first shepherd) refuses a second
// job.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/settings.hpp"
#include "store/store.hpp"

namespace job {

struct Launch {
  enum class Action {
    Fresh,
    Resume,  // the shepherds take over, and it does not start afresh
    Review,  // the shepherds take over: it may be a finished step, or have changes to take back first
    Refuse,
  };

  Action action = Action::Fresh;
  std::string message;       // why it is refused, and the way out
  bool is_this_job = false;  // the directory holds this very program's job: refusing before main is safe
};

// Never throws. Resume and Review are given only to a process with the identity of the job or of a step.
Launch decide_launch(const base::Settings& settings, const store::JobIdentity& identity,
                     std::optional<int> ranks);

// The same over an unfinished job, and as if the script had no finished steps. Throws base::Error.
Launch decide_as_the_job(const base::Settings& settings, const store::JobIdentity& identity,
                         std::optional<int> ranks);

// The newest checkpoint, or commit of a data set, of a job that has not finished. Throws base::Error.
struct Work {
  bool is_image = false;
  std::shared_ptr<store::Store> store;
  store::Manifest manifest;
};
std::optional<Work> unfinished_work(const std::string& dir);

}  // namespace job

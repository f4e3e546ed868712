// What the shepherds do for a job that goes on from its data sets, before its program starts again.
//
// The job's files must go back to the commit that the program will restore. So damage has to be found now,
// and not by the restore: the ranks check a share each.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/records.hpp"
#include "base/settings.hpp"
#include "shepherd/team.hpp"

namespace shepherd {

struct ChosenCommits {
  bool has_commits = false;             // false: the job goes back to its beginning
  std::optional<std::uint64_t> period;  // to roll back to. None: files and output stay as they are
  base::Records records;                // this rank's in the newest commit, if that had such a rank
  std::function<void()> adopt;          // for rank 0, once nothing can refuse the launch any more
};

// On every rank. Changes nothing.
ChosenCommits choose_commits(const base::Settings& settings, Team& team);

}  // namespace shepherd

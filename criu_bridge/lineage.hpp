// The processes around a rank, as /proc shows them.
//
//   the launcher's daemon ─► wrappers (a script, `time`, a container, the shepherd) ─► the rank
//
// The daemon sets the variable that holds the rank's number, so it is the first ancestor that lacks it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/scoped_fd.hpp"

namespace criu_bridge {

struct Lineage {
  std::vector<pid_t> wrappers;  // the parent first; none without a launcher
  pid_t daemon = 0;             // 0 if it is outside this pid namespace

  bool includes(pid_t pid) const;  // async-signal-safe
  // The wrappers that may go on to other work when the rank has ended, and do not merely wait for it.
  std::vector<pid_t> scripts() const;
};

Lineage own_lineage();

// The same for all ranks of this launch, under any launcher.
std::string launch_key();

// A shepherd adds this to the environment of a rank below a script, which the rank may be unable to see.
inline constexpr const char* kBelowScript = "CKPT_INTERNAL_BELOW_SCRIPT";

// A rank holds this while it starts MPI from the program's beginning. Shepherds that wait for it can see
// that.
base::ScopedFd mark_fresh_start();
bool has_mark_of_fresh_start(pid_t pid);

// The rank of this launcher that `pid` was started for, if it was.
std::optional<int> rank_of(pid_t pid);

}  // namespace criu_bridge

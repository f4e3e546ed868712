// What one shepherd can learn of another rank without that rank's help.
#pragma once

#include <map>
#include <string>

#include "base/scoped_fd.hpp"

namespace shepherd {

// Each delegate locks a byte of one file. The kernel lets go of it when the process dies, but not when it is
// slow or stopped. Some file systems do not show one host's locks to another, so only a lock that has once
// been seen says anything.
class SignOfLife {
 public:
  SignOfLife(const std::string& room, int rank);
  bool is_seen(int rank) const;

 private:
  base::ScopedFd file_;
};

enum class RankState { Running, Stopped, StartingMpi };

// The ranks that the launcher's daemon on this host has, by number.
std::map<int, RankState> ranks_on_this_host();

}  // namespace shepherd

// Pipes and sockets that lead out of a process: to another of the rank's, or to another rank.
//
// The rank's leader is handed a copy of each end. At a cut it finds every end's other one, anywhere in the
// job, and looks at what waits to be read. It takes nothing out, so a checkpoint can be given up at any
// moment. At a restart it makes each channel anew, with those bytes in it. docs/internals/members.md explains
// this.
//
// Everything throws base::Error.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/records.hpp"
#include "base/settings.hpp"
#include "channels/saved.hpp"
#include "control/attempt.hpp"
#include "files/descriptors/descriptors.hpp"

namespace channels {

// Runs a step on all ranks, which may throw base::PassingError too, and adds up their tallies. It returns
// only if the checkpoint goes on.
using Agree = std::function<control::Verdict(const std::function<void(control::Tally&)>& step)>;

class Survey {
 public:
  // With all of the rank's processes parked.
  Survey(std::vector<files::HeldEnd> ends, int rank);

  // Whether it has a socket or a named pipe, which another rank may have a part in.
  bool may_reach_other_ranks() const { return !open_.empty(); }
  // With the whole job parked, on all ranks if any may_reach_other_ranks().
  void compare(const Agree& agree);

  // Adds what a restart's placement must allow for to `records`.
  Saved finish(base::Records& records);

 private:
  struct Found;

  void examine(control::Tally& tally);
  void match(const control::Verdict& verdict);
  void match_named_pipe(Pipe& pipe, const std::vector<const files::HeldEnd*>& ends, const Found& found) const;
  void flush(const Agree& agree);

  Saved saved_;
  std::vector<files::HeldEnd> open_;
  std::vector<const files::HeldEnd*> socket_ends_;             // as Saved::sockets
  std::vector<std::vector<const files::HeldEnd*>> pipe_ends_;  // as Saved::named_pipes
};

// Gives every rank the texts of all, in the order of their ranks.
using AllGather = std::function<std::vector<std::string>(const std::string& own)>;

struct Remade {
  files::Loans ends;
  files::Redirects redirects;
};

// On all ranks of a restored job. `before` are the redirects that the rank had at the cut.
Remade remake(const Saved& saved, const files::Redirects& before, const base::Settings& settings,
              const AllGather& all_gather);

}  // namespace channels

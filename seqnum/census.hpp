// Counts, at one node of the tree, the members that have freed each communicator. The lowest node that sees
// them all retires it in the next Poll, so all members learn of that in the same wave.
#pragma once

#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "seqnum/ledger.hpp"
#include "seqnum/wave.hpp"

namespace seqnum {

class Census {
 public:
  void take(Source source, const Freed& freed);
  // Adds the counts that have changed.
  void report(Report& report);
  // Puts the retirements of `poll`, and this node's own, into the polls of their members. Returns them all.
  std::vector<CommId> pass_down(const Poll& poll, std::span<Poll> below);

 private:
  struct Entry {
    std::vector<std::pair<Source, std::uint32_t>> counts;
    std::uint32_t members = 0;
    bool told = false;  // the parent has a count
    bool changed = false;
  };

  std::unordered_map<CommId, Entry, CommIdHash> entries_;
  std::vector<CommId> changed_;
  std::vector<CommId> complete_;
};

}  // namespace seqnum

// What one node of the tree knows of the communicators below it while the gate is closed.
//
// Invariant: each communicator has one home, the lowest node that has all its members below it, or the root
// while some have yet to open it. Only the home sets its target. Nodes under the home pass a summary up, and
// nodes above it know nothing, so a node's memory grows only with the communicators that its subtrees share.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "seqnum/wave.hpp"

namespace seqnum {

// Where a node's knowledge comes from: 0 is its own rank, and i + 1 is the subtree of child i.
using Source = std::size_t;

class Ledger {
 public:
  explicit Ledger(bool is_root) : is_root_(is_root) {}

  void take(Source source, const Summary& summary);
  // Adds the summaries that have changed, and how the communicators at home here stand.
  void report(Report& report);
  // Puts the targets of `poll`, and those that this node sets, into the polls of the sources that lack them.
  // Floors go to all sources that have a member.
  void pass_down(const Poll& poll, std::span<Poll> below) const;
  void forget(CommId id);

 private:
  struct Part {
    Source source;
    Summary summary;
  };
  struct Entry {
    std::vector<Part> parts;
    Summary told;  // to the parent
    bool changed = false;
  };

  static Summary total(const Entry& entry);
  void review(CommId id, const Summary& whole, bool at_home);
  void deliver(Target target, std::span<Poll> below) const;
  void deliver_floor(Target floor, std::span<Poll> below) const;

  bool is_root_;
  std::unordered_map<CommId, Entry, CommIdHash> entries_;
  std::vector<CommId> changed_;
  // Of those at home here, so that a wave costs only as much as has changed:
  std::set<CommId> unsettled_;    // a member has not entered the target
  std::set<CommId> undelivered_;  // a member does not know the target
  std::set<CommId> unanimous_;    // all members have voted beyond the target
  std::set<CommId> incomplete_;   // it has a target, and a member has yet to open it
};

}  // namespace seqnum

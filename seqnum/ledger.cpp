#include "seqnum/ledger.hpp"

#include <algorithm>
#include <utility>

namespace seqnum {
namespace {

void set_membership(std::set<CommId>& set, CommId id, bool is_member) {
  if (is_member) {
    set.insert(id);
  } else {
    set.erase(id);
  }
}

}  // namespace

void Ledger::take(Source source, const Summary& summary) {
  Entry& entry = entries_[summary.id];
  std::erase_if(entry.parts, [&](const Part& part) { return part.source == source; });
  if (summary.present > 0) entry.parts.push_back({source, summary});
  if (!std::exchange(entry.changed, true)) changed_.push_back(summary.id);
}

void Ledger::report(Report& report) {
  for (const CommId id : std::exchange(changed_, {})) {
    const auto found = entries_.find(id);
    if (found == entries_.end()) continue;
    Entry& entry = found->second;
    entry.changed = false;
    const Summary whole = total(entry);
    const bool at_home = whole.present > 0 && (is_root_ || whole.present >= whole.members);
    review(id, whole, at_home);
    if (!at_home && whole.present > 0) {
      if (std::exchange(entry.told, whole) != whole) report.summaries.push_back(whole);
    } else if (std::exchange(entry.told, {}).present > 0) {
      report.summaries.push_back({.id = id});
    }
    if (entry.parts.empty()) entries_.erase(found);
  }

  Standing& standing = report.standing;
  standing.unsettled |= !unsettled_.empty() || !incomplete_.empty();
  standing.undelivered |= !undelivered_.empty();
  standing.can_commit |= !unanimous_.empty();
  if (incomplete_.empty()) return;
  // The missing member is behind, but cannot know it.
  standing.needy = standing.starved = true;
  if (standing.stragglers.empty()) {
    standing.stragglers.push_back(
        {total(entries_.at(*incomplete_.begin())).witness, "and its peers to finish making a communicator"});
  }
}

void Ledger::pass_down(const Poll& poll, std::span<Poll> below) const {
  for (const Target& target : poll.targets) deliver(target, below);
  for (const CommId id : undelivered_) deliver({id, total(entries_.at(id)).max_target}, below);
  if (poll.order == Order::Lower) {
    for (const Target& floor : poll.floors) deliver_floor(floor, below);
    for (const CommId id : incomplete_) deliver_floor({id, 0}, below);
    for (const CommId id : unsettled_) {
      if (!incomplete_.contains(id)) deliver_floor({id, total(entries_.at(id)).min_entered}, below);
    }
  }
  if (poll.order != Order::Commit && poll.order != Order::Push) return;
  // No member's vote is below this target, so a commit puts nobody behind.
  for (const CommId id : unanimous_) deliver({id, total(entries_.at(id)).min_vote}, below);
}

void Ledger::forget(CommId id) {
  entries_.erase(id);
  review(id, {}, false);
}

Summary Ledger::total(const Entry& entry) {
  if (entry.parts.empty()) return {};
  Summary whole = entry.parts.front().summary;
  for (const Part& part : std::span(entry.parts).subspan(1)) {
    whole.present += part.summary.present;
    whole.witness = std::min(whole.witness, part.summary.witness);
    whole.min_vote = std::min(whole.min_vote, part.summary.min_vote);
    whole.min_entered = std::min(whole.min_entered, part.summary.min_entered);
    whole.min_target = std::min(whole.min_target, part.summary.min_target);
    whole.max_target = std::max(whole.max_target, part.summary.max_target);
  }
  return whole;
}

void Ledger::review(CommId id, const Summary& whole, bool at_home) {
  const Seq target = whole.max_target;
  const bool complete = whole.present >= whole.members;
  set_membership(unsettled_, id, at_home && whole.min_entered < target);
  set_membership(undelivered_, id, at_home && whole.min_target < target);
  set_membership(unanimous_, id, at_home && complete && whole.min_vote > target);
  set_membership(incomplete_, id, at_home && !complete && target > 0);
}

void Ledger::deliver(Target target, std::span<Poll> below) const {
  const auto found = entries_.find(target.id);
  if (found == entries_.end()) return;
  for (const Part& part : found->second.parts) {
    if (part.summary.min_target < target.seq) below[part.source].targets.push_back(target);
  }
}

void Ledger::deliver_floor(Target floor, std::span<Poll> below) const {
  const auto found = entries_.find(floor.id);
  if (found == entries_.end()) return;
  for (const Part& part : found->second.parts) below[part.source].floors.push_back(floor);
}

}  // namespace seqnum

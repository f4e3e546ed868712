#include "seqnum/census.hpp"

namespace seqnum {

void Census::take(Source source, const Freed& freed) {
  Entry& entry = entries_[freed.id];
  entry.members = freed.members;
  std::erase_if(entry.counts, [&](const auto& count) { return count.first == source; });
  if (freed.count > 0) entry.counts.emplace_back(source, freed.count);
  if (!std::exchange(entry.changed, true)) changed_.push_back(freed.id);
}

void Census::report(Report& report) {
  for (const CommId id : std::exchange(changed_, {})) {
    Entry& entry = entries_[id];
    entry.changed = false;
    std::uint32_t count = 0;
    for (const auto& part : entry.counts) count += part.second;
    const bool complete = count > 0 && count >= entry.members;
    if (complete) complete_.push_back(id);
    const std::uint32_t for_parent = complete ? 0 : count;
    if (for_parent > 0 || entry.told) report.freed.push_back({id, entry.members, for_parent});
    entry.told = for_parent > 0;
    if (count == 0) entries_.erase(id);
  }
  report.standing.undelivered |= !complete_.empty();
}

std::vector<CommId> Census::pass_down(const Poll& poll, std::span<Poll> below) {
  std::vector<CommId> retired = std::exchange(complete_, {});
  retired.insert(retired.end(), poll.retired.begin(), poll.retired.end());
  for (const CommId id : retired) {
    const auto found = entries_.find(id);
    if (found == entries_.end()) continue;
    for (const auto& part : found->second.counts) below[part.first].retired.push_back(id);
    entries_.erase(found);
  }
  return retired;
}

}  // namespace seqnum

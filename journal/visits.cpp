#include "journal/visits.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/paths.hpp"

namespace journal {

Company company_in(const std::string& path, std::span<const Section> sections) {
  const std::optional<base::FreshStatus> now = base::fresh_status(AT_FDCWD, path.c_str());
  if (!now) return {};
  std::vector<Visit> visits;
  for (const Section& section : sections) {
    const auto found = section.visits.find({now->inode, now->born});
    if (found != section.visits.end()) std::ranges::copy(found->second, std::back_inserter(visits));
  }
  if (visits.empty()) return {};
  Company company;
  company.takes_turns = std::ranges::any_of(visits, [](const Visit& one) { return one.flags & kUnderLock; });
  visits.push_back({now->modified, now->modified, now->was_last_written() ? kTelling : 0U});

  // Hosts' clocks may differ, so a visit can end with an earlier time than it found.
  std::vector<std::int64_t> left(visits.size() - 1);
  std::transform(visits.begin(), visits.end() - 1, left.begin(),
                 [](const Visit& one) { return one.left != one.found ? one.left : INT64_MIN; });
  std::ranges::sort(left);
  std::ranges::sort(visits, {}, &Visit::found);
  // What came before the job's first change is not rolled back.
  std::int64_t covered = visits.front().found;
  for (const Visit& visit : visits) {
    if (visit.found > covered && (visit.flags & kTelling) != 0 &&
        !std::ranges::binary_search(left, visit.found))
      company.has_changed_file = true;
    covered = std::max({covered, visit.found, visit.left});
  }
  return company;
}

}  // namespace journal

#include "shepherd/waiting.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "shepherd/liveness.hpp"

namespace shepherd {
namespace {

constexpr std::size_t kMostRanksNamed = 4;
constexpr base::Seconds kRarestReport{300};
// A launcher takes a moment to start all ranks of a host.
constexpr int kLooksAtAbsence = 4;
// A directory on a host's own disk is hardly ever one that other hosts see, so their ranks get less time.
constexpr base::Seconds kLeastForOtherHosts{12};
constexpr int kShareForOtherHosts = 25;

constexpr const char* kSameDirectory =
    "Every rank must run the same program with the same CKPT_DIR, on a file system that all hosts share";

std::string name_ranks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank" : "ranks";
  for (std::size_t i = 0; i < std::min(ranks.size(), kMostRanksNamed); ++i)
    text += fmt::format("{} {}", i == 0 ? "" : ",", ranks[i]);
  return ranks.size() <= kMostRanksNamed
             ? text
             : fmt::format("{} and {} more", text, ranks.size() - kMostRanksNamed);
}

}  // namespace

base::Seconds Wait::next_nap(base::Seconds shortest) {
  return std::clamp(so_far() / 16, shortest, base::Seconds(0.5));
}

base::Seconds Wait::so_far() {
  clock_.has_run_out();
  return clock_.used();
}

bool Wait::is_time_to_look() {
  if (so_far() < next_look_) return false;
  next_look_ = so_far() + base::Seconds(1);
  return true;
}

void Wait::report(const std::vector<int>& ranks, const char* what) {
  if (ranks.empty() || so_far() < next_report_) return;
  next_report_ = so_far() + std::min(3 * so_far(), kRarestReport);
  base::info("the restart is waiting for {} {} ({:.0f} s so far)", name_ranks(ranks), what, so_far().count());
}

WaitToJoin::WaitToJoin(const std::string& place, int ranks, base::Seconds patience)
    : ranks_(ranks),
      patience_(patience),
      patience_with_other_hosts_(base::is_on_local_file_system(place)
                                     ? std::max(kLeastForOtherHosts, patience / kShareForOtherHosts)
                                     : patience) {}

void WaitToJoin::require_hope(const std::vector<int>& missing, bool is_speaker) {
  if (std::exchange(missing_, missing.size()) != missing.size()) last_progress_ = wait_.so_far();
  if (is_speaker) wait_.report(missing, "to join it");
  const base::Seconds waited = wait_.so_far() - last_progress_;
  const auto give_up = [&](int rank) {
    base::fail(
        "rank {} did not join the restart within {:.0f} s. {}. If it is merely slow to start, raise "
        "CKPT_TIMEOUT",
        rank, waited.count(), kSameDirectory);
  };
  if (waited > patience_) give_up(missing.front());
  if (!wait_.is_time_to_look()) return;

  const std::map<int, RankState> here = ranks_on_this_host();
  std::optional<int> absent;
  for (const int rank : missing) {
    const auto found = here.find(rank);
    if (found == here.end()) {
      absent = absent.value_or(rank);
    } else if (found->second == RankState::StartingMpi) {
      base::fail("rank {} has started from the beginning instead of joining the restart. {}", rank,
                 kSameDirectory);
    } else if (found->second == RankState::Stopped) {
      last_progress_ = wait_.so_far();
    }
  }
  looks_at_absence_ = absent ? looks_at_absence_ + 1 : 0;
  if (!absent) return;
  if (looks_at_absence_ >= kLooksAtAbsence && !here.empty() && base::all_ranks_are_here(ranks_))
    base::fail("rank {} has ended, or was not launched, without joining the restart. {}", *absent,
               kSameDirectory);
  if (waited > patience_with_other_hosts_) give_up(*absent);
}

}  // namespace shepherd

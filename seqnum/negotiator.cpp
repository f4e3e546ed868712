#include "seqnum/negotiator.hpp"

#include <algorithm>
#include <utility>

namespace seqnum {
namespace {

constexpr Source kSelf = 0;
constexpr base::Clock::duration kLeastPatience = std::chrono::milliseconds(2);
constexpr int kPatienceGrowth = 4;

void merge(Standing& into, const Standing& other) {
  into.unsettled |= other.unsettled;
  into.holding |= other.holding;
  into.needy |= other.needy;
  into.starved |= other.starved;
  into.can_permit |= other.can_permit;
  into.moved |= other.moved;
  into.can_commit |= other.can_commit;
  into.can_push |= other.can_push;
  into.undelivered |= other.undelivered;
  into.behind += other.behind;
  into.stragglers.insert(into.stragglers.end(), other.stragglers.begin(), other.stragglers.end());
  std::ranges::sort(into.stragglers, {}, &Straggler::rank);
  if (into.stragglers.size() > kMostStragglersNamed) into.stragglers.resize(kMostStragglersNamed);
}

}  // namespace

Negotiator::Negotiator(int rank, std::size_t children, Gate& gate)
    : rank_(static_cast<std::uint32_t>(rank)), children_(children), gate_(gate), ledger_(rank == 0) {}

void Negotiator::close_gate() { gate_.close(); }

void Negotiator::open_gate() {
  gate_.reopen();
  ledger_ = Ledger(rank_ == 0);
  patience_ = {};
}

std::vector<Poll> Negotiator::pass_down(const Poll& poll, bool live) {
  std::vector<Poll> below(children_ + 1, Poll{poll.order, poll.permit_holds, {}, {}});
  for (const CommId id : census_.pass_down(poll, below)) ledger_.forget(id);
  gate_.retire(below[kSelf].retired);
  if (live) {
    ledger_.pass_down(poll, below);
    gate_.raise_targets(below[kSelf].targets);
    if (poll.permit_holds) gate_.permit_hold();
    if (poll.order == Order::Push) gate_.push();
    if (is_cut(poll.order)) gate_.end_pushes();
    gate_.set_floors(below[kSelf].floors);
  }
  below.erase(below.begin());
  return below;
}

void Negotiator::take(std::size_t child, const Report& report, bool live) {
  merge(below_, report.standing);
  for (const Freed& freed : report.freed) census_.take(child + 1, freed);
  if (!live) return;
  for (const Summary& summary : report.summaries) ledger_.take(child + 1, summary);
}

Report Negotiator::report(base::Deadline now) {
  Gate::News news = gate_.take_news();
  for (const Freed& freed : news.freed) census_.take(kSelf, freed);
  for (Summary& summary : news.summaries) {
    summary.witness = rank_;
    ledger_.take(kSelf, summary);
  }
  Report report;
  report.standing = std::exchange(below_, {});
  merge(report.standing, own_standing(news, now));
  census_.report(report);
  ledger_.report(report);
  return report;
}

base::Deadline Negotiator::alarm() const {
  if (!patience_.needy) return patience_.needy_at;
  return patience_.starved ? kNever : patience_.starved_at;
}

Standing Negotiator::own_standing(const Gate::News& news, base::Deadline now) {
  Standing own;
  own.moved = news.moved && patience_.needy;
  if (!news.behind || news.episode != patience_.episode) {
    if (patience_.needy) patience_.span = std::max(kLeastPatience, patience_.span * kPatienceGrowth);
    patience_.episode = news.episode;
    patience_.needy_at = patience_.starved_at = news.behind ? now + patience_.span : kNever;
  } else if (!news.summaries.empty()) {
    patience_.starved_at = now + patience_.span;
  }
  own.needy = patience_.needy = now >= patience_.needy_at;
  own.starved = patience_.starved = now >= patience_.starved_at;
  own.unsettled = news.holding || news.behind;
  own.holding = news.holding;
  own.can_permit = news.wants_hold;
  own.can_push = news.can_push;
  if (news.behind) {
    own.behind = 1;
    own.stragglers.push_back({rank_, news.behind->substr(0, kLongestStragglerText)});
  }
  return own;
}

}  // namespace seqnum

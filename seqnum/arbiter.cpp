#include "seqnum/arbiter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace seqnum {

void Arbiter::take(Standing standing, base::Deadline now) {
  if (standing.moved || alarm() == kNever) still_since_ = now;
  if (standing.moved && std::exchange(pushed_, false)) {
    full_stall_ *= 2;
    stall_ = full_stall_;
  }
  standing_ = std::move(standing);
}

std::optional<Poll> Arbiter::next(bool stirred, base::Deadline now) {
  const bool permit = standing_ && standing_->starved && standing_->can_permit;
  const auto poll = [&](Order order) { return Poll{order, permit, {}, {}}; };
  if (!standing_) return poll(Order::Ask);
  if (!standing_->unsettled) {
    standing_.reset();
    return poll(Order::Cut);
  }
  if (now >= alarm()) {
    still_since_ = now;
    stall_ = std::max(kShortestStall, stall_ / 2);
    pushed_ = true;
    return poll(Order::Push);
  }
  if (standing_->needy && standing_->can_commit) return poll(Order::Commit);
  if (permit || stirred || standing_->undelivered) return poll(Order::Ask);
  return std::nullopt;
}

base::Deadline Arbiter::alarm() const {
  return standing_ && standing_->needy && standing_->can_push ? still_since_ + stall_ : kNever;
}

std::string Arbiter::waits_for() const {
  if (!standing_) return {};
  std::string text;
  for (const Straggler& straggler : standing_->stragglers) {
    text += fmt::format("{}rank {} {}", text.empty() ? "" : ", ", straggler.rank, straggler.what);
  }
  if (standing_->behind > standing_->stragglers.size()) {
    text += fmt::format(" and {} more", standing_->behind - standing_->stragglers.size());
  }
  return text;
}

}  // namespace seqnum

#include "seqnum/arbiter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace seqnum {

void Arbiter::take(Standing standing, base::Deadline now) {
  if (standing.moved || push_at() == kNever) still_since_ = now;
  if (standing.moved && std::exchange(pushed_, false)) {
    full_stall_ *= 2;
    stall_ = full_stall_;
  }
  if (standing.moved || !standing.needy) {
    lower_at_ = kNever;
    obstacle_.clear();
  }
  if (standing.needy) lower_at_ = std::min(lower_at_, now + lower_after_);
  standing_ = std::move(standing);
  is_stale_ = false;
}

std::optional<Poll> Arbiter::next(bool stirred, base::Deadline now) {
  const bool calms = now >= lower_at_ - kCalm && standing_ && !standing_->holding;
  const bool permit = standing_ && standing_->starved && standing_->can_permit && !calms;
  const auto poll = [&](Order order) { return Poll{order, permit, {}, {}}; };
  if (!standing_ || is_stale_) return poll(Order::Ask);
  if (!standing_->unsettled) {
    standing_.reset();
    lower_at_ = kNever;
    return poll(Order::Cut);
  }
  if (now >= lower_at_) {
    lower_after_ = std::min(2 * lower_after_, kLatestLowering);
    is_stale_ = calms;
    lower_at_ = calms ? kNever : now + lower_after_;
    if (calms) return poll(Order::Lower);
  }
  if (now >= push_at()) {
    still_since_ = now;
    stall_ = std::max(kShortestStall, stall_ / 2);
    pushed_ = true;
    return poll(Order::Push);
  }
  if (!calms && standing_->needy && standing_->can_commit) return poll(Order::Commit);
  if (permit || stirred || standing_->undelivered) return poll(Order::Ask);
  return std::nullopt;
}

base::Deadline Arbiter::alarm() const {
  if (is_stale_) return kNever;
  return std::min(lower_at_, push_at());
}

base::Deadline Arbiter::push_at() const {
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
  return text.empty() || obstacle_.empty() ? text : fmt::format("{}, since {}", text, obstacle_);
}

}  // namespace seqnum

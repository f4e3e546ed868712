#include "seqnum/gate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/assert.hpp"
#include "base/error.hpp"

namespace seqnum {

Counter* Gate::open(CommId id, int members, std::string label) {
  auto counter = std::make_unique<Counter>();
  counter->id_ = id;
  counter->members_ = static_cast<std::uint32_t>(members);
  counter->label_ = std::move(label);
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = counters_.try_emplace(id, std::move(counter));
  if (!is_new) base::fail("internal error: the counter of {} was opened twice", place->second->label_);
  note_change(*place->second);
  return place->second.get();
}

void Gate::relabel(Counter& counter, std::string label) {
  const std::lock_guard lock(mutex_);
  counter.label_ = std::move(label);
}

void Gate::release(Counter* counter) {
  const std::lock_guard lock(mutex_);
  counter->released_ = true;
  if (!checkpointing_ || counter->members_ == 1) {
    retire_one(counter->id_);
    return;
  }
  unreported_frees_.push_back({counter->id_, counter->members_, 1});
  if (unreported_frees_.size() >= kFreesPerBatch) announce();
}

std::vector<std::unique_ptr<Counter>> Gate::take_retired() {
  if (!has_retired_.load(std::memory_order_acquire)) return {};
  const std::lock_guard lock(mutex_);
  has_retired_ = false;
  return std::exchange(retired_, {});
}

Seq Gate::put_off(Counter& counter) {
  const std::lock_guard lock(mutex_);
  const Seq number = counter.take_number();
  record_vote(counter);
  return number;
}

bool Gate::vote(Counter& counter, Kind kind) {
  const std::lock_guard lock(mutex_);
  const Seq number = counter.issued();
  const bool admit = admits(counter, number);
  counter.waiting_ = !admit && kind == Kind::Blocking;
  if (!admit) {
    counter.firm_.store(counter.known_firm_, std::memory_order_relaxed);
  } else if (kind != Kind::Repeatable) {
    make_firm(counter, number);
  }
  record_vote(counter);
  return admit;
}

bool Gate::admitted(Counter& counter, Seq number) {
  if (!admits(counter, number)) return false;
  const std::lock_guard lock(mutex_);
  if (!admits(counter, number)) return false;
  if (counter.waiting_ && number == counter.issued()) {
    counter.waiting_ = false;
    make_firm(counter, number);
    note_change(counter);
  }
  return true;
}

void Gate::force(Counter& counter, Seq number) {
  const std::lock_guard lock(mutex_);
  make_firm(counter, number);
}

void Gate::hold(const char* why) {
  hold_reason_.store(why, std::memory_order_relaxed);
  if (holds_.fetch_add(1) == 0 && closed_.load()) holds_changed();
}

bool Gate::try_hold(const char* why) {
  if (closed() && holds_.load() == 0) {
    const std::lock_guard lock(mutex_);
    if (closed() && !closure_.may_hold) {
      if (!std::exchange(closure_.wants_hold, true)) announce();
      return false;
    }
  }
  hold(why);
  return true;
}

void Gate::unhold() {
  if (holds_.fetch_sub(1) == 1 && closed_.load()) holds_changed();
}

void Gate::holds_changed() {
  const std::lock_guard lock(mutex_);
  if (!closed()) return;
  closure_.may_hold = false;
  note_lag();
  announce();
}

bool Gate::behind() const {
  const std::lock_guard lock(mutex_);
  return closed() && closure_.behind;
}

bool Gate::at_cut() const {
  const std::lock_guard lock(mutex_);
  if (!closed() || closure_.forced || holds_.load() > 0) return false;
  return std::ranges::none_of(counters_, [](const auto& entry) {
    const Counter& counter = *entry.second;
    return counter.members_ > 1 && counter.vote_ - (counter.waiting_ ? 1 : 0) < counter.cut();
  });
}

std::vector<Gate::Overhang> Gate::overhangs() const {
  const std::lock_guard lock(mutex_);
  std::vector<Overhang> found;
  for (const Counter* counter : closure_.lowered) {
    const Seq last = counter->issued() - (counter->waiting_ ? 1 : 0);
    if (last > counter->cut()) found.push_back({counter, last, counter->label_});
  }
  return found;
}

void Gate::reopen_after_restart() {
  reopen();
  const std::lock_guard lock(mutex_);
  observer_ = nullptr;
  unreported_frees_.clear();
  for (const auto& [id, counter] : counters_) {
    if (counter->released_) unreported_frees_.push_back({id, counter->members_, 1});
  }
  has_news_ = unreported_frees_.size() >= kFreesPerBatch;
}

void Gate::attach(Observer* observer) {
  const std::lock_guard lock(mutex_);
  observer_ = observer;
}

void Gate::close() {
  const std::lock_guard lock(mutex_);
  // admitted() looks at the flag and then at the target without the lock, but checks again under it.
  closed_ = true;
  if (observer_ != nullptr) observer_->fence_all_threads();
  closure_ = {};
  for (const auto& [id, counter] : counters_) {
    counter->known_firm_ = counter->firm_.load(std::memory_order_relaxed);
    counter->target_.store(counter->known_firm_, std::memory_order_relaxed);
    counter->vote_ = std::max(counter->issued(), counter->known_firm_);
    counter->pushed_.store(0, std::memory_order_relaxed);
    counter->changed_ = false;
    if (counter->members_ > 1) classify(*counter);
  }
  note_lag();
}

void Gate::reopen() {
  const std::lock_guard lock(mutex_);
  closed_ = false;
  remove_floors();
  closure_ = {};
}

void Gate::raise_targets(std::span<const Target> targets) {
  const std::lock_guard lock(mutex_);
  for (const Target& raised : targets) {
    const auto found = counters_.find(raised.id);
    if (found == counters_.end() || raised.seq <= target(*found->second)) continue;
    found->second->target_.store(raised.seq, std::memory_order_relaxed);
    note_change(*found->second);
  }
}

void Gate::set_floors(std::span<const Target> floors) {
  const std::lock_guard lock(mutex_);
  for (const Target& floor : floors) {
    const auto found = counters_.find(floor.id);
    if (found == counters_.end()) continue;
    found->second->floor_.store(floor.seq, std::memory_order_relaxed);
    closure_.lowered.insert(found->second.get());
  }
}

void Gate::lift_floors() {
  const std::lock_guard lock(mutex_);
  remove_floors();
}

void Gate::remove_floors() {
  for (Counter* counter : std::exchange(closure_.lowered, {})) {
    counter->floor_.store(Counter::kNoFloor, std::memory_order_relaxed);
    note_change(*counter);
  }
}

void Gate::permit_hold() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closure_.wants_hold, false)) closure_.may_hold = true;
}

void Gate::push() {
  const std::lock_guard lock(mutex_);
  for (Counter* counter : std::exchange(closure_.ahead, {})) {
    // A blocking collective is reported as a target before it is entered: once inside, the rank cannot
    // freeze.
    (counter->waiting_ ? counter->target_ : counter->pushed_)
        .store(counter->vote_, std::memory_order_relaxed);
    closure_.pushed.push_back(counter->id_);
    note_change(*counter);
  }
}

void Gate::end_pushes() {
  const std::lock_guard lock(mutex_);
  for (const CommId id : std::exchange(closure_.pushed, {})) {
    const auto found = counters_.find(id);
    if (found == counters_.end()) continue;
    found->second->pushed_.store(0, std::memory_order_relaxed);
    classify(*found->second);
  }
}

void Gate::retire(std::span<const CommId> ids) {
  const std::lock_guard lock(mutex_);
  for (const CommId id : ids) retire_one(id);
}

Gate::News Gate::take_news() {
  const std::lock_guard lock(mutex_);
  has_news_ = false;
  News news;
  news.freed = std::exchange(unreported_frees_, {});
  if (!closed()) return news;
  for (const CommId id : std::exchange(closure_.changed, {})) {
    const auto found = counters_.find(id);
    if (found == counters_.end()) continue;
    Counter& counter = *found->second;
    CKPT_ASSERT(counter.known_firm_ <= target(counter));
    counter.changed_ = false;
    news.summaries.push_back({.id = id,
                              .members = counter.members_,
                              .present = 1,
                              .min_vote = counter.vote_,
                              .min_entered = counter.vote_ - (counter.waiting_ ? 1 : 0),
                              .min_target = target(counter),
                              .max_target = target(counter)});
  }
  note_lag();
  closure_.forced = false;
  news.behind = describe_lag();
  news.episode = closure_.episode;
  news.moved = std::exchange(closure_.moved, false);
  news.holding = holds_.load() > 0 || closure_.may_hold;
  news.can_push = !closure_.ahead.empty();
  news.wants_hold = closure_.wants_hold;
  return news;
}

bool Gate::admits(const Counter& counter, Seq number) const {
  return !closed() || number <= counter.cut() || number <= counter.pushed_.load(std::memory_order_relaxed) ||
         counter.members_ == 1;
}

void Gate::record_vote(Counter& counter) {
  counter.vote_ = counter.issued();
  if (closure_.lagging.contains(&counter)) closure_.moved = true;
  note_change(counter);
}

void Gate::make_firm(Counter& counter, Seq number) {
  counter.known_firm_ = std::max(counter.known_firm_, number);
  if (number > counter.firm_.load(std::memory_order_relaxed)) {
    counter.firm_.store(number, std::memory_order_relaxed);
  }
  if (!closed() || number <= target(counter)) return;
  counter.target_.store(number, std::memory_order_relaxed);
  closure_.forced = closure_.forced || counter.members_ > 1;
  note_change(counter);
}

void Gate::note_change(Counter& counter) {
  if (!closed() || counter.members_ == 1) return;
  classify(counter);
  note_lag();
  announce();
}

void Gate::classify(Counter& counter) {
  if (counter.vote_ < target(counter)) {
    closure_.lagging.insert(&counter);
  } else {
    closure_.lagging.erase(&counter);
  }
  if (admits(counter, counter.vote_)) {
    closure_.ahead.erase(&counter);
  } else {
    closure_.ahead.insert(&counter);
  }
  if (!std::exchange(counter.changed_, true)) closure_.changed.push_back(counter.id_);
}

void Gate::note_lag() {
  const bool behind = !closure_.lagging.empty() || holds_.load() > 0;
  if (behind && !closure_.behind) ++closure_.episode;
  if (!behind && closure_.behind) closure_.moved = true;
  closure_.behind = behind;
}

void Gate::announce() {
  if (!has_news_.exchange(true) && observer_ != nullptr) observer_->gate_has_news();
}

void Gate::retire_one(CommId id) {
  const auto found = counters_.find(id);
  if (found == counters_.end() || !found->second->released_) return;
  closure_.lagging.erase(found->second.get());
  closure_.ahead.erase(found->second.get());
  closure_.lowered.erase(found->second.get());
  found->second->floor_.store(Counter::kNoFloor, std::memory_order_relaxed);
  found->second->retired_.store(true, std::memory_order_release);
  retired_.push_back(std::move(found->second));
  counters_.erase(found);
  has_retired_.store(true, std::memory_order_release);
}

std::optional<std::string> Gate::describe_lag() const {
  if (!closure_.behind) return std::nullopt;
  if (closure_.lagging.empty()) return hold_reason_.load(std::memory_order_relaxed);
  const Counter& counter = **closure_.lagging.begin();
  return fmt::format("on {:.128} (it has called {} of {} collectives)", counter.label_, counter.vote_,
                     target(counter));
}

}  // namespace seqnum

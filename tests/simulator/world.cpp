#include "simulator/world.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.hpp"
#include "control/limits.hpp"
#include "control/tree.hpp"

namespace simulator {
namespace {

using control::Verdict;
using Agreement = control::Step;

// Child i of a rank is 2^i above it.
std::size_t index_as_child(int rank) { return std::countr_zero(static_cast<unsigned>(rank)); }

}  // namespace

World::World(Program program, const Conditions& conditions, std::uint64_t seed)
    : conditions_(conditions),
      random_(seed),
      application_(std::move(program), [this](int rank) { wake(ranks_[rank]); }) {
  launch();
}

void World::launch() {
  events_.clear();
  ranks_.clear();
  heard_by_.clear();
  coordinator_.emplace(application_.ranks(), conditions_.timeout,
                       control::Schedule(conditions_.schedule, now_),
                       static_cast<control::Coordinator::Port&>(*this));
  coordinator_alarm_ = seqnum::kNever;
  for (int number = 0; number < application_.ranks(); ++number) {
    Rank& rank = ranks_.emplace_back(*this, number);
    rank.node.emplace(number, application_.ranks(), conditions_.timeout, application_.gate(number), rank);
    application_.gate(number).attach(&rank);
    rank.gate_has_news();
  }
  on_coordinator([] {});
}

void World::run_for(base::Seconds span) {
  const base::Deadline end = control::after(now_, span);
  at(end, [] {});
  run_until([&] { return now_ >= end; });
}

void World::run_until(const std::function<bool()>& done) {
  const base::Deadline limit = control::after(now_, 3 * conditions_.timeout + 3 * control::kGrace);
  while (!done()) {
    if (events_.empty() || now_ > limit) base::fail("the job hangs; it waits for: {}", status().waits_for);
    const auto event = events_.extract(events_.begin());
    now_ = std::max(now_, event.key());
    event.mapped()();
  }
}

control::Result World::checkpoint(int rank) {
  const control::AttemptNumber attempt = request(rank, false);
  run_until([&] { return heard_by_[attempt] == application_.ranks(); });
  return results_.back();
}

void World::freeze() {
  agreed_.reset();
  request(0, false);
  run_until([&] { return agreed_ == Agreement::Frozen; });
}

void World::restart() {
  freeze();
  run_until([&] { return agreed_ == Agreement::Forked; });
  application_.restart();
  launch();
}

void World::signal(int rank, bool stop) {
  on_rank(ranks_[rank], [&] { ranks_[rank].node->signal(stop, now_); });
}

control::AttemptNumber World::request(int rank, bool stop) {
  control::AttemptNumber attempt = 0;
  on_rank(ranks_[rank], [&] { attempt = ranks_[rank].node->request(stop); });
  return attempt;
}

void World::finalize(int rank) {
  on_rank(ranks_[rank], [&] { ranks_[rank].node->finalize(); });
}

void World::straggle(int rank, base::Seconds span) { ranks_[rank].busy_until = control::after(now_, span); }

void World::cut_link(int rank, base::Seconds span, bool noticed) {
  Rank& child = ranks_[rank];
  Rank& parent = ranks_[control::parent_of(rank)];
  const base::Deadline mended = std::max({control::after(now_, span), child.up_free, child.down_free});
  child.up_free = child.down_free = mended;
  if (!noticed) return;
  const auto tell = [this, &child, &parent](bool up) {
    on_rank(child, [&] { child.node->parent_link_changed(up, now_); });
    on_rank(parent, [&] { parent.node->child_link_changed(index_as_child(child.rank), up); });
  };
  tell(false);
  at(mended, [tell] { tell(true); });
}

void World::drop_root() {
  ranks_.front().node.reset();
  coordinator_.reset();
}

void World::Rank::send_up(control::Up message) {
  if (rank != control::kRoot)
    return world.carry(*this, world.ranks_[control::parent_of(rank)], up_free, encode(message));
  world.at(world.now_, [this, message = std::move(message)] {
    world.on_coordinator([&] { world.coordinator_->receive(message, world.now_); });
  });
}

void World::Rank::send_down(std::size_t child, control::Down message) {
  Rank& to = world.ranks_[rank + (1 << child)];
  world.carry(*this, to, to.down_free, encode(message));
}

void World::Rank::cut_reached(const control::Attempt& attempt) {
  world.at(world.now_ + world.jitter(), [this, attempt] {
    summoned = std::max(summoned, attempt.number);
    world.run(*this);
  });
}

void World::Rank::cut_is_late(const control::Attempt& attempt) {
  world.at(world.now_, [this, number = attempt.number] {
    if (std::exchange(summoned, 0) != 0) world.on_rank(*this, [&] { node->give_up_cut(number); });
  });
}

void World::Rank::finished(const control::Attempt& attempt, const control::Outcome& /*outcome*/) {
  if (attempt.number != ++heard) base::fail("rank {} hears of attempt {} out of turn", rank, attempt.number);
  ++world.heard_by_[attempt.number];
}

void World::Rank::gate_has_news() {
  world.at(world.now_ + world.jitter(), [this] { world.on_rank(*this, [] {}); });
}

void World::send(control::Down message) {
  if (const auto* wave = std::get_if<control::Wave>(&message); wave != nullptr && wave->attempt != 0) {
    ++(is_cut(wave->poll.order) ? counts_.cuts : counts_.waves);
    counts_.lowered += wave->poll.order == seqnum::Order::Lower ? 1 : 0;
    counts_.commits += wave->poll.order == seqnum::Order::Commit ? 1 : 0;
    counts_.pushes += wave->poll.order == seqnum::Order::Push ? 1 : 0;
  }
  if (const auto* decision = std::get_if<control::Decision>(&message);
      decision != nullptr && !decision->again) {
    agreed_ = decision->step;
    // A rank that has given up and run on spoils the cut, but also makes sure that it is never committed.
    if (std::ranges::all_of(ranks_, [&](const Rank& rank) { return rank.frozen_for == decision->attempt; })) {
      application_.check_cut();
    }
    if (decision->sums[0] != ranks_.size()) base::fail("a sum over the ranks is wrong");
  }
  at(now_, [this, message = std::move(message)] {
    on_rank(ranks_.front(), [&] { ranks_.front().node->from_parent(message, now_); });
  });
}

void World::begin() {
  at(now_ + jitter(), [this] { on_coordinator([&] { coordinator_->begun(++last_id_); }); });
}

void World::commit(control::CheckpointId /*id*/, const control::Totals& totals) {
  if (totals.stored_bytes != ranks_.size()) base::fail("a checkpoint is committed before all have written");
  at(now_ + jitter(), [this] { on_coordinator([&] { coordinator_->committed(now_); }); });
}

void World::ended(control::AttemptNumber /*attempt*/, const control::Result& result, base::Seconds /*took*/) {
  results_.push_back(result);
}

Micros World::jitter() {
  // Mostly short, so that the long ones are overtaken.
  return Micros(pick(random_, conditions_.jitter.count() / (pick(random_, 4) == 0 ? 1 : 16) + 1));
}

void World::carry(Rank& from, Rank& to, base::Deadline& link_free, std::string bytes) {
  ++counts_.messages;
  if (to.rank == control::kRoot) counts_.root_bytes += bytes.size();
  link_free = std::max(link_free, now_ + conditions_.latency + jitter());
  at(link_free, [this, &from, &to, chain = from.chain + 1, bytes = std::move(bytes)] {
    to.chain = std::max(to.chain, chain);
    counts_.rounds = std::max(counts_.rounds, chain);
    on_rank(to, [&] {
      if (from.rank < to.rank) return to.node->from_parent(control::decode<control::Down>(bytes), now_);
      to.node->from_child(index_as_child(from.rank), control::decode<control::Up>(bytes), now_);
    });
  });
}

void World::on_rank(Rank& rank, const std::function<void()>& action) {
  action();
  follow_verdict(rank);
  rank.node->tick(now_);
  follow_verdict(rank);
  wake(rank);
  const base::Deadline alarm = rank.node->alarm();
  if (alarm <= now_) base::fail("the control thread of rank {} would spin", rank.rank);
  if (alarm >= rank.alarm) return;
  rank.alarm = alarm;
  at(alarm, [this, &rank, alarm] {
    if (rank.alarm != alarm) return;
    rank.alarm = seqnum::kNever;
    on_rank(rank, [] {});
  });
}

void World::on_coordinator(const std::function<void()>& action) {
  action();
  coordinator_->tick(now_);
  const base::Deadline alarm = coordinator_->alarm();
  if (alarm <= now_) base::fail("the coordinator would spin");
  if (alarm >= coordinator_alarm_) return;
  coordinator_alarm_ = alarm;
  at(alarm, [this, alarm] {
    if (coordinator_alarm_ != alarm) return;
    coordinator_alarm_ = seqnum::kNever;
    on_coordinator([] {});
  });
}

void World::wake(Rank& rank) {
  if (std::exchange(rank.running, true)) return;
  at(std::max(rank.busy_until, now_ + jitter() / 8), [this, &rank] {
    rank.running = false;
    run(rank);
  });
}

void World::run(Rank& rank) {
  if (rank.frozen_for != 0) return;
  if (rank.summoned != 0 && application_.can_freeze(rank.rank)) {
    rank.frozen_for = std::exchange(rank.summoned, 0);
    return on_rank(rank, [&] { vote(rank, Agreement::Frozen); });
  }
  if (now_ < rank.busy_until) return wake(rank);
  if (const std::optional<Micros> took = application_.step(rank.rank)) {
    rank.busy_until = now_ + *took;
    wake(rank);
  }
}

void World::vote(Rank& rank, Agreement step) {
  rank.step = step;
  control::Tally tally{.sums = {1}, .failure = {}};
  if (step == Agreement::Frozen && rank.node->is_open(rank.frozen_for)) {
    const std::string obstacle = application_.why_not_at_cut(rank.rank);
    tally.again = !obstacle.empty();
    if (tally.again) tally.notes = {obstacle};
  }
  rank.node->vote(rank.frozen_for, step, tally);
}

void World::follow_verdict(Rank& rank) {
  while (rank.frozen_for != 0 && rank.node->verdict()) {
    const bool go = rank.node->verdict()->kind == Verdict::Kind::Go;
    if (go && rank.step == Agreement::Frozen) {
      application_.drain(rank.rank);
      vote(rank, Agreement::Drain);
    } else if (go && rank.step == Agreement::Drain) {
      vote(rank, Agreement::Forked);
    } else if (const control::AttemptNumber attempt = std::exchange(rank.frozen_for, 0); go) {
      at(now_ + conditions_.write_time + jitter(), [this, &rank, attempt] {
        on_rank(rank, [&] { rank.node->written(attempt, {true, {.stored_bytes = 1}, {}}, now_); });
      });
    }
  }
}

}  // namespace simulator

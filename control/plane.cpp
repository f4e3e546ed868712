#include "control/plane.hpp"

#include <utility>

#include "control/engine.hpp"
#include "control/limits.hpp"

namespace control {
namespace {

using base::Clock;

// agree() naps on the links between two calls of idle(). A message ends a nap at once, unless the control
// thread happens to take it first. Naps grow with the wait, so that a long one costs no processor.
constexpr Clock::duration kShortestNap = std::chrono::microseconds(20);
constexpr Clock::duration kLongestNap = std::chrono::microseconds(500);
constexpr int kNapsPerWait = 16;

}  // namespace

Plane::Plane(const Config& config, Listener listener, seqnum::Gate& gate, Host& host)
    : engine_(std::make_unique<Engine>(config, std::move(listener), gate, host)) {}

Plane::~Plane() = default;

std::string Plane::contact() const { return format_contact(engine_->address_, engine_->config_.token); }

Plane::Ticket Plane::request(bool stop) {
  Ticket ticket{0, Clock::now()};
  engine_->on_node([&](Node& node) { ticket.first = node.request(stop); });
  return ticket;
}

std::optional<Outcome> Plane::outcome(Ticket ticket) const {
  const Engine& engine = *engine_;
  const std::lock_guard lock(engine.state_);
  const auto found = engine.outcomes_.lower_bound(ticket.first);
  if (found != engine.outcomes_.end()) return found->second;
  if (engine.node_.in_attempt() || engine.unfinished_ > 0) return std::nullopt;
  const base::Deadline since = std::max(ticket.issued, engine.last_outcome_);
  if (Clock::now() < after(since, engine.config_.timeout + kGrace)) return std::nullopt;
  return Outcome{false, "rank 0 did not answer the request in time"};
}

Verdict Plane::agree(const Attempt& attempt, Step step, Tally tally, const std::function<void()>& idle) {
  Engine& engine = *engine_;
  const base::Deadline began = Clock::now();
  std::vector<pollfd> links;
  std::unique_lock lock(engine.state_);
  engine.node_.vote(attempt.number, step, tally);
  for (;;) {
    engine.settle(Clock::now());
    if (const std::optional<Verdict>& verdict = engine.node_.verdict()) {
      // Between the rounds of a drain there is nothing for the control thread to follow up.
      if (verdict->kind != Verdict::Kind::Go || step == Step::Forked || !engine.tasks_.empty())
        engine.doorbell_.ring();
      return *verdict;
    }
    links.clear();
    engine.network_.add_link_interests(links);
    lock.unlock();
    if (idle) idle();
    const base::Deadline now = Clock::now();
    wait_for(links, now + std::clamp((now - began) / kNapsPerWait, kShortestNap, kLongestNap));
    lock.lock();
    engine.network_.serve_links();
  }
}

void Plane::give_up(const Attempt& attempt, const std::string& why) {
  engine_->on_node([&](Node& node) { node.give_up(attempt.number, why); });
}

void Plane::note_abort() {
  engine_->is_aborting_ = true;
  engine_->doorbell_.ring();
}

void Plane::watch(const Attempt& attempt, int fd, std::function<Written()> read) {
  engine_->on_node([&](Node& node) {
    if (node.is_open(attempt.number)) engine_->watch_ = {attempt.number, fd, std::move(read)};
  });
}

Plane::Quiet Plane::quiet() { return Quiet(engine_->busy_); }

void Plane::forget_after_restart() {
  engine_->forgotten_ = true;
  engine_->doorbell_.disown();
  engine_->network_.disown();
  engine_->commands_.disown();
  engine_->gate_.attach(nullptr);
}

bool Plane::ready_to_leave() {
  if (ready_to_finalize()) return true;
  const std::lock_guard lock(engine_->state_);
  return engine_->node_.is_alone() && engine_->unfinished_ == 0;
}

bool Plane::ready_to_finalize() {
  Engine& engine = *engine_;
  if (!std::exchange(engine.called_finalize_, true)) engine.on_node([](Node& node) { node.finalize(); });
  const std::lock_guard lock(engine.state_);
  return engine.node_.may_finalize() && engine.unfinished_ == 0;
}

}  // namespace control

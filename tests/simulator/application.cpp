#include "simulator/application.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace simulator {

using seqnum::Seq;
using Kind = Step::Kind;

Application::Application(Program program, std::function<void(int)> wake)
    : program_(std::move(program)), wake_(std::move(wake)), ranks_(program_.steps.size()) {
  for (int comm = 0; comm < std::ssize(program_.communicators); ++comm) {
    if (program_.communicators[comm].temporary) continue;
    for (const int rank : program_.communicators[comm].members) open(rank, comm);
  }
}

std::optional<Micros> Application::step(int rank) {
  Rank& self = ranks_[rank];
  if (!replay(rank)) return std::nullopt;
  const Step& step = program_.steps[rank][self.next];
  const bool applies = step.only_in_pass.value_or(self.pass) == self.pass;
  if (applies && step.kind != Kind::Compute && self.stage < Stage::Inside) {
    collect_retired(rank);
    start_put_off(rank, [&](const Call& call) {
      return self.gate.admitted(*member(rank, *call.instance).counter, call.number);
    });
  }
  if (applies && !perform(rank, step)) return std::nullopt;
  if (++self.next == program_.steps[rank].size()) {
    self.next = 0;
    ++self.pass;
  }
  return Micros(applies && step.kind == Kind::Compute ? step.what : 1);
}

bool Application::perform(int rank, const Step& step) {
  Rank& self = ranks_[rank];
  switch (step.kind) {
    case Kind::Compute:
      break;
    case Kind::Collective:
      return collective(rank, step);
    case Kind::Start:
      start(rank, step);
      break;
    case Kind::Wait:
      return wait(rank, step);
    case Kind::Send:
      ++ranks_[step.what].mail[rank];
      wake_(step.what);
      break;
    case Kind::Receive:
      if (self.mail[step.what] == 0) return false;
      --self.mail[step.what];
      break;
    case Kind::Open:
      open(rank, step.what);
      break;
    case Kind::Free:
      self.gate.release(member(rank, *self.open.extract(step.what).mapped()).counter);
      break;
    case Kind::Hold:
      if (!self.gate.try_hold("in a section")) return false;
      ++self.holds;
      break;
    case Kind::Unhold:
      self.gate.unhold();
      --self.holds;
      break;
  }
  return true;
}

bool Application::collective(int rank, const Step& step) {
  Rank& self = ranks_[rank];
  Instance& instance = *self.open.at(step.what);
  Member& own = member(rank, instance);
  const Call call{&instance, own.made + 1, step.shape, step.firm};
  if (self.stage != Stage::Inside) {
    const bool admitted = self.stage == Stage::Left ||
                          (self.stage == Stage::Before ? self.gate.pass(*own.counter)
                                                       : self.gate.admitted(*own.counter, call.number));
    self.stage = admitted ? Stage::Inside : Stage::AtGate;
    if (!admitted) return false;
    start_put_off(rank, [](const Call& /*call*/) { return true; });
    begin(rank, call);
    own.firm = call.number;
    self.inside = call;
  }
  if (!is_complete(rank, call)) return false;
  log(rank, call, true);
  note_end(rank, call);
  ++own.made;
  self.stage = Stage::Before;
  return true;
}

void Application::start(int rank, const Step& step) {
  Rank& self = ranks_[rank];
  Instance& instance = *self.open.at(step.what);
  Member& own = member(rank, instance);
  const Call call{&instance, ++own.made, step.shape, step.firm};
  self.requests[step.request] = call;
  log(rank, call, false);
  if (own.started + 1 < call.number) {
    self.gate.put_off(*own.counter);
    self.put_off.push_back(call);
  } else if (self.gate.pass_nonblocking(*own.counter, call.firm)) {
    begin(rank, call);
  } else {
    self.put_off.push_back(call);
  }
}

bool Application::wait(int rank, const Step& step) {
  Rank& self = ranks_[rank];
  const Call call = self.requests.at(step.request);
  if (!is_complete(rank, call)) return false;
  Member& own = member(rank, *call.instance);
  own.firm = std::max(own.firm, call.number);
  self.gate.saw_complete(*own.counter, call.number);
  self.requests.erase(step.request);
  note_end(rank, call);
  return true;
}

void Application::open(int rank, int communicator) {
  Rank& self = ranks_[rank];
  const std::size_t size = program_.communicators[communicator].members.size();
  const Key key{communicator, self.pass};
  Instance& instance = instances_[key];
  instance.key = key;
  instance.members.resize(size);
  self.open[communicator] = &instance;
  const seqnum::CommId id = seqnum::derive_id(seqnum::kWorldId, self.pass, {&communicator, 1});
  seqnum::Counter* counter = self.gate.open(id, static_cast<int>(size), fmt::format("comm {}", communicator));
  counter->set_owner(&instance);
  member(rank, instance).counter = counter;
}

void Application::collect_retired(int rank) {
  for (const auto& counter : ranks_[rank].gate.take_retired()) {
    Instance& instance = *static_cast<Instance*>(counter->owner());
    Member& own = member(rank, instance);
    own.counter = nullptr;
    own.retired = true;
    if (++instance.retired == instance.members.size()) instances_.erase(Key(instance.key));
  }
}

void Application::start_put_off(int rank, const std::function<bool(const Call&)>& may_start) {
  Rank& self = ranks_[rank];
  for (const Call& call : std::exchange(self.put_off, {})) {
    Member& own = member(rank, *call.instance);
    if (own.started + 1 == call.number && may_start(call)) {
      begin(rank, call);
      self.gate.started(*own.counter, call.number, call.firm);
    } else {
      self.put_off.push_back(call);
    }
  }
}

void Application::begin(int rank, const Call& call) {
  Instance& instance = *call.instance;
  Member& own = member(rank, instance);
  if (++own.started != call.number) base::fail("rank {} starts its collectives out of order", rank);
  if (call.firm) own.firm = own.for_good = call.number;
  const bool is_last = ++instance.starters[call.number] == instance.members.size();
  if (is_last) instance.starters.erase(call.number);
  if (!is_last && &own != instance.members.data()) return;
  for (const int peer : program_.communicators[instance.key.first].members) wake_(peer);
}

bool Application::is_complete(int rank, const Call& call) {
  const Member& own = member(rank, *call.instance);
  const Member& root = call.instance->members.front();
  if (own.started < call.number) return false;
  if (call.shape == Shape::FromRoot) return root.started >= call.number;
  if (call.shape == Shape::ToRoot && &own != &root) return true;
  return !call.instance->starters.contains(call.number);
}

Application::Member& Application::member(int rank, Instance& instance) const {
  const std::vector<int>& ranks = program_.communicators[instance.key.first].members;
  return instance.members[std::ranges::lower_bound(ranks, rank) - ranks.begin()];
}

void Application::log(int rank, const Call& call, bool is_blocking) {
  constexpr std::size_t kLogged = 8;
  std::vector<Logged>& log = ranks_[rank].log;
  if (call.shape == Shape::All || call.firm) return;
  log.push_back({call.instance->key, call, is_blocking});
  if (log.size() <= kLogged) return;
  if (const Logged& oldest = log.front(); instances_.contains(oldest.key)) {
    Seq& for_good = member(rank, *oldest.call.instance).for_good;
    for_good = std::max(for_good, oldest.call.number);
  }
  log.erase(log.begin());
}

void Application::note_end(int rank, const Call& call) {
  Member& own = member(rank, *call.instance);
  if (call.shape == Shape::All) own.for_good = std::max(own.for_good, call.number);
}

bool Application::replay(int rank) {
  for (std::vector<Logged>& replays = ranks_[rank].replays; !replays.empty();
       replays.erase(replays.begin())) {
    const Call& call = replays.front().call;
    if (member(rank, *call.instance).started < call.number) begin(rank, call);
    if (replays.front().is_blocking && !is_complete(rank, call)) return false;
  }
  return true;
}

bool Application::is_beyond_floor(int rank, const Call& call) const {
  const seqnum::Counter* counter = member(rank, *call.instance).counter;
  return counter != nullptr && counter->is_beyond_floor(call.number);
}

std::vector<Application::Logged> Application::finished_beyond_floor(int rank) const {
  const Rank& self = ranks_[rank];
  std::vector<Logged> finished;
  std::ranges::copy_if(self.log, std::back_inserter(finished), [&](const Logged& logged) {
    const auto is_it = [&](const auto& request) {
      return request.second.instance == logged.call.instance && request.second.number == logged.call.number;
    };
    return instances_.contains(logged.key) && is_beyond_floor(rank, logged.call) &&
           std::ranges::none_of(self.requests, is_it);
  });
  return finished;
}

bool Application::can_freeze(int rank) const {
  const Rank& self = ranks_[rank];
  if (!self.replays.empty()) return is_beyond_floor(rank, self.replays.front().call);
  return self.stage < Stage::Inside || (!self.inside.firm && is_beyond_floor(rank, self.inside));
}

std::string Application::why_not_at_cut(int rank) const {
  const Rank& self = ranks_[rank];
  bool is_fine = self.stage < Stage::Inside || is_beyond_floor(rank, self.inside);
  for (const Logged& replay : self.replays) is_fine &= is_beyond_floor(rank, replay.call);
  for (const seqnum::Gate::Overhang& overhang : self.gate.overhangs())
    is_fine &=
        member(rank, *static_cast<Instance*>(overhang.counter->owner())).for_good <= overhang.counter->cut();
  for (const Logged& finished : finished_beyond_floor(rank)) {
    for (const auto& [slot, open] : self.requests) {
      is_fine &= open.instance != finished.call.instance || open.number > finished.call.number ||
                 !is_beyond_floor(rank, open);
    }
  }
  return is_fine ? "" : fmt::format("rank {} cannot repeat a collective", rank);
}

void Application::check_cut() const {
  for (int number = 0; number < ranks(); ++number) {
    const Rank& rank = ranks_[number];
    if (rank.holds > 0 || (rank.stage >= Stage::Inside && !is_beyond_floor(number, rank.inside)))
      base::fail("the cut is inside a hold, or a native call that it should complete");
  }
  const auto is_retired = [](const Member& one) {
    return one.retired || (one.counter && one.counter->retired());
  };
  const auto target_of = [](const Member& one) { return one.counter ? one.counter->cut() : 0; };
  for (const auto& [key, instance] : instances_) {
    const Member& first = instance.members.front();
    for (const Member& one : instance.members) {
      if (is_retired(one) != is_retired(first))
        base::fail("comm {} is retired on some members only", key.first);
      if (is_retired(one)) continue;
      const Seq target = target_of(first);
      if (target_of(one) != target) base::fail("the members of comm {} differ on its target", key.first);
      const bool is_lowered = one.counter != nullptr && one.counter->is_beyond_floor(target + 1);
      if ((is_lowered ? one.for_good : one.firm) > target || one.made < target) {
        base::fail("the cut at {} splits comm {}: a member has made {} calls, {} of them for good", target,
                   key.first, one.made, one.firm);
      }
    }
  }
}

void Application::drain(int rank) {
  start_put_off(rank,
                [&](const Call& call) { return call.number <= member(rank, *call.instance).counter->cut(); });
}

void Application::restart() {
  for (int rank = 0; rank < ranks(); ++rank) {
    Rank& self = ranks_[rank];
    self.put_off.clear();
    for (const auto& [slot, call] : self.requests) {
      if (call.number > member(rank, *call.instance).counter->cut()) self.put_off.push_back(call);
    }
    std::ranges::sort(self.put_off, {}, &Call::number);
    self.replays = finished_beyond_floor(rank);
    calls_replayed_ += self.replays.size();
    const auto forget = [&](const Call& call) {
      Member& own = member(rank, *call.instance);
      own.started = std::min(own.started, call.number - 1);
      call.instance->starters.erase(call.number);
    };
    std::ranges::for_each(self.put_off, forget);
    std::ranges::for_each(self.replays, forget, &Logged::call);
    if (self.stage >= Stage::Inside) {
      forget(self.inside);
      self.stage = Stage::Left;
      ++calls_left_;
    }
    self.gate.reopen_after_restart();
  }
}

int Application::fewest_passes() const { return std::ranges::min_element(ranks_, {}, &Rank::pass)->pass; }

}  // namespace simulator

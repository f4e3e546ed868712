#include "drain/collectives/overhang.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "drain/collectives/blocking.hpp"
#include "drain/collectives/replay.hpp"
#include "handles/win.hpp"
#include "process/threads/parking.hpp"

namespace drain {
namespace {

using Numbered = std::set<std::pair<seqnum::CommId, seqnum::Seq>>;

void add_to(Numbered& set, const std::vector<NativeCall>& calls) {
  for (const NativeCall& call : calls) set.emplace(call.counter->id(), call.number);
}

struct Plan {
  std::vector<LoggedPart> replays;
  std::string obstacle;
};

Plan plan_overhang() {
  const std::vector<seqnum::Gate::Overhang> overhangs = handles::world.gate->overhangs();
  if (overhangs.empty()) return {};
  Plan plan{part_log.parts(), {}};
  Numbered open;  // their callers issue them again
  add_to(open, calls_stopped_in());
  for (const NativeCall& replay : open_replays()) open.erase({replay.counter->id(), replay.number});
  const OpenNonblocking nonblocking = open_nonblocking_collectives();
  add_to(open, nonblocking.repeatable);
  Numbered firm;
  add_to(firm, nonblocking.firm);
  Numbered logged;
  for (const LoggedPart& part : plan.replays) logged.emplace(part.comm(), part.number);

  Numbered finished;
  for (const auto& [counter, last, label] : overhangs) {
    std::pair next{counter->id(), counter->cut() + 1};
    for (; logged.contains(next) && !open.contains(next) && !firm.contains(next); ++next.second)
      finished.insert(next);
    while (open.contains(next)) ++next.second;
    if (next.second > last) continue;
    plan.obstacle = fmt::format("rank {} cannot repeat collective {} on {:.128}", handles::world.rank,
                                next.second, label);
  }
  std::erase_if(plan.replays, [&](const LoggedPart& part) {
    return !finished.contains({part.comm(), part.number});
  });
  return plan;
}

bool holds_lock() {
  bool holds = false;
  handles::Win::for_each([&](const handles::Win& win) { holds |= !win.lock_for_all && !win.locks.empty(); });
  return holds;
}

}  // namespace

std::string why_not_at_cut() {
  finish_replays();
  const auto is_before_cut = [](const NativeCall& call) {
    return !call.counter->is_beyond_floor(call.number);
  };
  if (std::ranges::any_of(calls_stopped_in(), is_before_cut) ||
      std::ranges::any_of(open_replays(), is_before_cut))
    return fmt::format("rank {} has yet to finish a collective", handles::world.rank);
  // MPI numbers one new communicator at a time.
  if (detail::open_constructors != 0 && open_nonblocking_collectives().makes_communicator)
    return fmt::format("rank {} makes two communicators at once", handles::world.rank);
  const Plan plan = plan_overhang();
  if (!plan.obstacle.empty() || plan.replays.empty()) return plan.obstacle;
  // Another thread might call MPI during a replay.
  if (handles::world.provided == MPI_THREAD_SERIALIZED && !process::parked_application_threads().empty())
    return fmt::format("rank {} cannot repeat a collective under MPI_THREAD_SERIALIZED", handles::world.rank);
  // A replay may wait for the straggler, and the straggler for the lock.
  if (holds_lock())
    return fmt::format("rank {} cannot repeat a collective while it locks a window", handles::world.rank);
  return {};
}

void take_back_overhang() {
  const std::vector<LoggedPart> replays = plan_overhang().replays;
  base::debug("rank {} was saved in {} collectives, and replays {}", handles::world.rank,
              calls_stopped_in().size(), replays.size());
  plan_replays(replays);
  leave_native_calls();
}

}  // namespace drain

// A whole job in one thread, on a clock of its own: an Application, and the real Node of each rank and the
// real Coordinator, which exchange encoded messages. Messages on one link keep their order, as on TCP, and
// are otherwise delayed at random, so they overtake each other. The same seed gives the same run.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "control/coordinator.hpp"
#include "control/node.hpp"
#include "simulator/application.hpp"

namespace simulator {

struct Conditions {
  Micros latency{20};
  Micros jitter{0};  // the most that a message, or a rank's reaction, is delayed by on top
  base::Seconds timeout{60};
  control::Schedule::Plan schedule{};
  Micros write_time{100};
};

struct Counts {
  std::uint64_t waves = 0;
  std::uint64_t commits = 0;
  std::uint64_t pushes = 0;
  std::uint64_t cuts = 0;     // announced; more than one for a checkpoint if the freeze had to be repeated
  std::uint64_t lowered = 0;  // of those
  std::uint64_t messages = 0;
  std::uint64_t root_bytes = 0;  // received
  std::uint64_t rounds = 0;      // the longest chain of messages, each sent after the one before had come
};

class World final : control::Coordinator::Port {
 public:
  World(Program program, const Conditions& conditions, std::uint64_t seed);

  // Each throws base::Error if the protocol goes wrong.
  void run_for(base::Seconds span);
  void run_until(const std::function<bool()>& done);
  // Asks on one rank, and runs until every rank has heard the end of it.
  control::Result checkpoint(int rank = 0);
  // Runs until all ranks are frozen at a cut.
  void freeze();
  // Runs until all have drained, then replaces the whole control plane, as a restart does.
  void restart();

  void signal(int rank, bool stop);
  control::AttemptNumber request(int rank, bool stop);
  void finalize(int rank);
  // The rank takes no step for so long, or until a restart.
  void straggle(int rank, base::Seconds span);
  // Holds back what travels between a rank and its parent. If `noticed`, both ends learn of it.
  void cut_link(int rank, base::Seconds span, bool noticed);
  // Frees the root's state, so that its size can be seen. Nothing may run afterwards.
  void drop_root();

  Application& application() { return application_; }
  const control::Node& node(int rank) const { return *ranks_[rank].node; }
  control::Status status() const { return coordinator_->status(now_); }
  const std::vector<control::Result>& results() const { return results_; }
  Counts& counts() { return counts_; }
  base::Seconds elapsed() const { return now_ - base::Deadline(); }

 private:
  struct Rank final : control::Node::Port, seqnum::Gate::Observer {
    Rank(World& whole, int number) : world(whole), rank(number) {}
    void send_up(control::Up message) override;
    void send_down(std::size_t child, control::Down message) override;
    void cut_reached(const control::Attempt& attempt) override;
    void cut_is_late(const control::Attempt& attempt) override;
    void finished(const control::Attempt& attempt, const control::Outcome& outcome) override;
    void fence_all_threads() override {}
    void gate_has_news() override;

    World& world;
    int rank;
    std::optional<control::Node> node;
    base::Deadline alarm = seqnum::kNever;
    base::Deadline up_free;  // when the link to the parent has delivered all, in each direction
    base::Deadline down_free;
    std::uint64_t chain = 0;
    bool running = false;  // an event for the application is queued
    base::Deadline busy_until;
    control::AttemptNumber summoned = 0;
    control::AttemptNumber frozen_for = 0;
    control::Step step = control::Step::Frozen;
    control::AttemptNumber heard = 0;
  };

  void send(control::Down message) override;
  void begin() override;
  void commit(control::CheckpointId id, const control::Totals& totals) override;
  void ended(control::AttemptNumber attempt, const control::Result& result, base::Seconds took) override;

  void launch();
  void at(base::Deadline time, std::function<void()> event) { events_.emplace(time, std::move(event)); }
  Micros jitter();
  void carry(Rank& from, Rank& to, base::Deadline& link_free, std::string bytes);
  // Runs `action` and then whatever follows from it on the rank, or in the coordinator.
  void on_rank(Rank& rank, const std::function<void()>& action);
  void on_coordinator(const std::function<void()>& action);
  void wake(Rank& rank);
  void run(Rank& rank);
  void vote(Rank& rank, control::Step step);
  void follow_verdict(Rank& rank);

  Conditions conditions_;
  Random random_;
  base::Deadline now_;
  std::multimap<base::Deadline, std::function<void()>> events_;
  Application application_;
  std::deque<Rank> ranks_;
  std::optional<control::Coordinator> coordinator_;
  base::Deadline coordinator_alarm_;
  control::CheckpointId last_id_ = 0;
  std::vector<control::Result> results_;
  std::map<control::AttemptNumber, int> heard_by_;
  std::optional<control::Step> agreed_;
  Counts counts_;
};

}  // namespace simulator

// The parent of the root's Node: it begins attempts, one at a time, and takes each decision. A pure state
// machine, like the node; call tick() after anything has happened.
//
// Invariant: no wave runs between a cut and the agreement that every rank has forked, so what the ranks know
// of targets and retired counters is the same in every image.
#pragma once

#include <optional>
#include <string>

#include "control/message.hpp"
#include "control/schedule.hpp"
#include "seqnum/arbiter.hpp"

namespace control {

class Coordinator {
 public:
  // None of these may call back into the coordinator.
  class Port {
   public:
    virtual void send(Down message) = 0;
    // Answer each of these later, with begun() or committed(), or with give_up().
    virtual void begin() = 0;
    virtual void commit(CheckpointId id, const Totals& totals) = 0;
    // Comes before the ranks are told.
    virtual void ended(AttemptNumber attempt, const Result& result, base::Seconds took) = 0;

   protected:
    ~Port() = default;
  };

  Coordinator(int ranks, base::Seconds timeout, const Schedule& schedule, Port& port);

  void receive(const Up& message, base::Deadline now);
  // Asks for an attempt that has not begun yet, and returns its number. Empty if there will be no more.
  std::optional<AttemptNumber> request(bool stop);
  // The same for a SIGTERM, but an attempt that has begun will do if it is for one too, or has no cut yet.
  std::optional<AttemptNumber> request_ending();
  // For a second SIGTERM.
  void end_at_once(base::Deadline now);
  bool is_ending() const { return round_ && round_->request.ending; }
  // Whether a rank has asked for the ending that is under way.
  bool ranks_were_signalled() const { return ranks_signalled_; }
  void begun(CheckpointId id);
  void committed(base::Deadline now) { end({true, {}}, now); }
  void give_up(const std::string& why, base::Deadline now);
  // While Port::ended() runs: the attempt has failed only because the job was suspended, and the next stands
  // in for it.
  bool tries_again() const { return round_ && round_->tries_again; }

  Status status(base::Deadline now) const;
  Schedule& schedule() { return schedule_; }

  // As for the node.
  void postpone(base::Seconds span);
  void tick(base::Deadline now);
  // When tick() is next due.
  base::Deadline alarm() const;

 private:
  struct Round {
    Request request;
    std::optional<CheckpointId> id;
    Phase phase = Phase::Negotiating;
    base::Deadline began;
    base::Deadline limit;
    seqnum::Arbiter arbiter;
    Totals totals;
    bool was_suspended = false;
    bool tries_again = false;
  };

  void on(const seqnum::Report& report, base::Deadline now);
  void on(const Stirred& stirred, base::Deadline now);
  void on(const Vote& vote, base::Deadline now);
  void on(const Progress& progress, base::Deadline now);
  void on(const Failure& failure, base::Deadline now);
  void on(const Request& request, base::Deadline now);
  void on(const Waiting& waiting, base::Deadline now);
  void on(const Finalizing& finalizing, base::Deadline now);

  void follow_schedule(base::Deadline now);
  void begin_attempt(base::Deadline now);
  void negotiate(base::Deadline now);
  void send_wave(Wave wave);
  void end(const Outcome& outcome, base::Deadline now);
  bool is_open(AttemptNumber attempt) const { return round_ && attempt == latest_; }
  bool may_time_out() const { return round_ && round_->id && round_->phase != Phase::Committing; }
  std::string waits_for() const;
  std::string why_timed_out() const;

  std::uint32_t ranks_;
  base::Seconds timeout_;
  Schedule schedule_;
  Port& port_;

  std::optional<Round> round_;
  AttemptNumber latest_ = 0;
  AttemptNumber latest_stop_ = 0;
  AttemptNumber latest_ending_ = 0;
  bool ranks_signalled_ = false;
  std::optional<Request> queued_;
  std::optional<AttemptNumber> wave_;  // the attempt of the wave under way
  bool stirred_ = false;
  std::optional<Waiting> waiting_;
  bool finalizing_ = false;
  bool over_ = false;  // the job stops or finalizes
};

}  // namespace control

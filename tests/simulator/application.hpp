// Runs a Program on a model of MPI, through real Gates, as the MPI layer does. It keeps its own record of
// what each rank has done, against which check_cut() judges the gates' targets.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "seqnum/gate.hpp"
#include "simulator/program.hpp"

namespace simulator {

class Application {
 public:
  // `wake(rank)`: what the rank waits for may have come.
  Application(Program program, std::function<void(int)> wake);

  int ranks() const { return static_cast<int>(ranks_.size()); }
  seqnum::Gate& gate(int rank) { return ranks_[rank].gate; }

  // Takes one step. Returns how long that takes, or nothing if the rank waits.
  std::optional<Micros> step(int rank);
  // False inside a native call, unless that lies beyond a floor and can be issued again.
  bool can_freeze(int rank) const;
  // Of a frozen rank, as the MPI layer's.
  std::string why_not_at_cut(int rank) const;

  // With all ranks frozen. Throws base::Error if the cut splits a collective or a hold.
  void check_cut() const;
  // Starts what was put off, up to the targets.
  void drain(int rank);
  // After every rank's drain: MPI forgets the collectives beyond the cut, which are issued again.
  void restart();

  // By all restarts so far.
  std::size_t calls_left() const { return calls_left_; }
  std::size_t calls_replayed() const { return calls_replayed_; }

  int fewest_passes() const;
  std::size_t unretired_communicators() const { return instances_.size(); }

 private:
  enum class Stage { Before, AtGate, Inside, Left };  // Left: by a restart

  struct Member {
    seqnum::Counter* counter = nullptr;  // null before it is opened and once it is retired
    bool retired = false;
    seqnum::Seq started = 0;
    seqnum::Seq firm = 0;
    seqnum::Seq for_good = 0;  // the last that a restart could not issue again
    seqnum::Seq made = 0;      // blocking calls that have returned, and nonblocking ones that were made
  };
  using Key = std::pair<int, int>;  // communicator and pass
  struct Instance {
    Key key;
    std::vector<Member> members;
    std::map<seqnum::Seq, std::size_t> starters;  // of collectives that not all have started
    std::size_t retired = 0;
  };
  struct Call {
    Instance* instance = nullptr;
    seqnum::Seq number = 0;
    Shape shape = Shape::All;
    bool firm = false;
  };
  struct Logged {
    Key key;  // the instance may have gone
    Call call;
    bool is_blocking = false;
  };
  struct Rank {
    seqnum::Gate gate{true};
    std::size_t next = 0;
    int pass = 0;
    Stage stage = Stage::Before;
    int holds = 0;
    std::map<int, Instance*> open;
    std::map<int, Call> requests;
    std::vector<Call> put_off;
    Call inside;
    std::vector<Logged> log;
    std::vector<Logged> replays;
    std::map<int, int> mail;  // by sender
  };

  bool replay(int rank);
  void log(int rank, const Call& call, bool is_blocking);
  void note_end(int rank, const Call& call);
  bool is_beyond_floor(int rank, const Call& call) const;
  std::vector<Logged> finished_beyond_floor(int rank) const;
  bool perform(int rank, const Step& step);
  bool collective(int rank, const Step& step);
  void start(int rank, const Step& step);
  bool wait(int rank, const Step& step);
  void open(int rank, int communicator);
  void collect_retired(int rank);
  void start_put_off(int rank, const std::function<bool(const Call&)>& may_start);
  void begin(int rank, const Call& call);
  bool is_complete(int rank, const Call& call);
  Member& member(int rank, Instance& instance) const;

  Program program_;
  std::function<void(int)> wake_;
  std::deque<Rank> ranks_;
  std::map<Key, Instance> instances_;
  std::size_t calls_left_ = 0;
  std::size_t calls_replayed_ = 0;
};

}  // namespace simulator

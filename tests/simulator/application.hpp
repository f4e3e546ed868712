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
  bool inside_native_call(int rank) const { return ranks_[rank].stage == Stage::Inside; }

  // With all ranks frozen. Throws base::Error if the cut splits a collective or a hold.
  void check_cut() const;
  // Starts what was put off, up to the targets.
  void drain(int rank);
  // After every rank's drain: MPI forgets the collectives beyond the targets, which are started again.
  void restart();

  int fewest_passes() const;
  std::size_t unretired_communicators() const { return instances_.size(); }

 private:
  enum class Stage { Before, AtGate, Inside };

  struct Member {
    seqnum::Counter* counter = nullptr;  // null before it is opened and once it is retired
    bool retired = false;
    seqnum::Seq started = 0;
    seqnum::Seq firm = 0;
    seqnum::Seq made = 0;  // blocking calls that have returned, and nonblocking ones that were made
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
  struct Rank {
    seqnum::Gate gate{true};
    std::size_t next = 0;
    int pass = 0;
    Stage stage = Stage::Before;
    int holds = 0;
    std::map<int, Instance*> open;
    std::map<int, Call> requests;
    std::vector<Call> put_off;
    std::map<int, int> mail;  // by sender
  };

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
};

}  // namespace simulator

#include "simulator/program.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace simulator {
namespace {

using Kind = Step::Kind;

std::vector<int> ranks_from(int first, int count, int stride = 1) {
  std::vector<int> ranks(count);
  for (int i = 0; i < count; ++i) ranks[i] = first + i * stride;
  return ranks;
}

int add_communicator(Program& program, std::vector<int> members, bool temporary = false) {
  program.communicators.push_back({std::move(members), temporary});
  return static_cast<int>(program.communicators.size()) - 1;
}

// Writes the steps of a group of ranks that has no dealings with any other.
class IslandWriter {
 public:
  IslandWriter(Program& program, Random& random, std::vector<int> ranks)
      : program_(program),
        random_(random),
        whole_(add_communicator(program, std::move(ranks))),
        live_{whole_} {}

  void write() {
    for (int count = pick(random_, 4); count > 0; --count)
      live_.push_back(add_communicator(program_, some_of(whole_)));
    if (pick(random_, 3) == 0) stop_signal();
    for (int count = 4 + pick(random_, 24); count > 0; --count) event();
    while (!open_.empty()) wait();
    while (std::ranges::any_of(live_, [&](int comm) { return program_.communicators[comm].temporary; }))
      free();
    collective(whole_, Shape::All);
    for (const int rank : members(whole_)) add(rank, {Kind::Compute, 1 + pick(random_, 50)});
  }

 private:
  struct Open {
    Step start;
    std::vector<int> late;  // members that have yet to start it
  };

  std::vector<int> members(int comm) const { return program_.communicators[comm].members; }
  int any_of(const std::vector<int>& items) { return items[pick(random_, std::ssize(items))]; }
  Shape any_shape() { return static_cast<Shape>(pick(random_, 3)); }
  void add(int rank, const Step& step) { program_.steps[rank].push_back(step); }
  void add_to_all(int comm, const Step& step) {
    for (const int rank : members(comm)) add(rank, step);
  }

  std::vector<int> some_of(int comm) {
    std::vector<int> some = members(comm);
    const int kept = any_of(some);
    std::erase_if(some, [&](int rank) { return rank != kept && pick(random_, 3) == 0; });
    return some;
  }

  void event() {
    switch (pick(random_, 12)) {
      case 0:
      case 1:
        return add(any_of(members(whole_)),
                   {Kind::Compute, pick(random_, pick(random_, 8) == 0 ? 5000 : 100)});
      case 2:
      case 3:
        return message();
      case 4:
      case 5:
        return start();
      case 6:
        return wait();
      case 7:
        return create();
      case 8:
        return free();
      case 9:
        return section();
      default:
        return collective(any_of(live_), any_shape());
    }
  }

  // Posted by some members, at any time, and never completed.
  void stop_signal() {
    const int comm = add_communicator(program_, members(whole_));
    for (const int rank : some_of(comm)) {
      add(rank, {.kind = Kind::Start, .what = comm, .request = requests_, .only_in_pass = pick(random_, 8)});
    }
    ++requests_;
  }

  void message() {
    const int from = any_of(members(whole_));
    const int to = any_of(members(whole_));
    add(from, {Kind::Send, to});
    add(to, {Kind::Receive, from});
  }

  void collective(int comm, Shape shape) {
    catch_up(comm);
    add_to_all(comm, {Kind::Collective, comm, shape, pick(random_, 8) == 0});
  }

  // Some members start it only after calls on other communicators.
  void start() {
    const int comm = any_of(live_);
    catch_up(comm);
    Open open{{Kind::Start, comm, any_shape(), pick(random_, 3) == 0, requests_++}, {}};
    for (const int rank : members(comm)) {
      if (pick(random_, 2) == 0) {
        add(rank, open.start);
      } else {
        open.late.push_back(rank);
      }
    }
    open_.push_back(std::move(open));
  }

  void catch_up(int comm) {
    for (Open& open : open_) {
      if (open.start.what != comm) continue;
      for (const int rank : std::exchange(open.late, {})) add(rank, open.start);
    }
  }

  void wait() {
    if (open_.empty()) return;
    const auto chosen = open_.begin() + pick(random_, std::ssize(open_));
    catch_up(chosen->start.what);
    add_to_all(chosen->start.what, {.kind = Kind::Wait, .request = chosen->start.request});
    open_.erase(chosen);
  }

  // By a collective on the parent, or as MPI_Comm_create_group does, by one on a counter that is new.
  void create() {
    const int parent = any_of(live_);
    const int comm = add_communicator(program_, some_of(parent), true);
    const bool on_parent = pick(random_, 2) == 0;
    if (on_parent) collective(parent, any_shape());
    add_to_all(comm, {Kind::Open, comm});
    if (!on_parent) collective(comm, Shape::All);
    live_.push_back(comm);
  }

  void free() {
    const int comm = any_of(live_);
    const bool in_use = std::ranges::any_of(open_, [&](const Open& open) { return open.start.what == comm; });
    if (in_use || !program_.communicators[comm].temporary) return;
    add_to_all(comm, {Kind::Free, comm});
    std::erase(live_, comm);
  }

  void section() {
    const int comm = any_of(live_);
    const std::vector<int> holders = some_of(comm);
    for (const int rank : holders) {
      add(rank, {Kind::Hold});
      add(rank, {Kind::Compute, pick(random_, 500)});
    }
    if (pick(random_, 2) == 0) collective(comm, any_shape());
    if (pick(random_, 2) == 0) message();
    for (const int rank : holders) add(rank, {Kind::Unhold});
  }

  Program& program_;
  Random& random_;
  int whole_;
  std::vector<int> live_;
  std::vector<Open> open_;
  int requests_ = 0;
};

}  // namespace

Program random_program(Random& random, int ranks) {
  Program program{{}, std::vector<std::vector<Step>>(ranks)};
  std::vector<std::vector<int>> islands(1 + pick(random, 3));
  for (int rank = 0; rank < ranks; ++rank) islands[pick(random, std::ssize(islands))].push_back(rank);
  for (std::vector<int>& island : islands) {
    if (!island.empty()) IslandWriter(program, random, std::move(island)).write();
  }
  return program;
}

Program reducing_program(int ranks) {
  Program program;
  const int world = add_communicator(program, ranks_from(0, ranks));
  program.steps.assign(ranks, {{Kind::Compute, 200}, {Kind::Collective, world}});
  return program;
}

Program grid_program(int side) {
  Program program;
  const int world = add_communicator(program, ranks_from(0, side * side));
  const int first_row = world + 1;
  const int first_column = first_row + side;
  for (int row = 0; row < side; ++row) add_communicator(program, ranks_from(row * side, side));
  for (int column = 0; column < side; ++column) add_communicator(program, ranks_from(column, side, side));
  for (int rank = 0; rank < side * side; ++rank) {
    program.steps.push_back({{Kind::Compute, 100 + rank % 7 * 10},
                             {Kind::Collective, first_row + rank / side, Shape::FromRoot},
                             {Kind::Compute, 100},
                             {Kind::Collective, first_column + rank % side, Shape::ToRoot},
                             {Kind::Collective, world}});
  }
  return program;
}

}  // namespace simulator

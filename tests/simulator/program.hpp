// Programs for the simulator. Each rank repeats its steps for ever, so that no cut is reached merely because
// the program has ended.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

namespace simulator {

using Micros = std::chrono::microseconds;
using Random = std::mt19937_64;

// From 0 to `count` - 1.
inline int pick(Random& random, std::int64_t count) { return static_cast<int>(random() % count); }

// Whom a collective waits for. The root is the first member.
enum class Shape { All, FromRoot, ToRoot };

struct Step {
  enum class Kind { Compute, Collective, Start, Wait, Send, Receive, Open, Free, Hold, Unhold };
  Kind kind = Kind::Compute;
  int what = 0;  // microseconds, a communicator, or a peer
  Shape shape = Shape::All;
  bool firm = false;  // it cannot be issued again
  int request = 0;
  std::optional<int> only_in_pass = std::nullopt;
};

struct Communicator {
  std::vector<int> members;  // rising
  bool temporary = false;    // opened and freed anew in each pass; otherwise open from the start
};

struct Program {
  std::vector<Communicator> communicators;
  std::vector<std::vector<Step>> steps;  // of each rank
};

// Correct, since its calls can be put in one order in which none waits for a later one.
Program random_program(Random& random, int ranks);

// All ranks compute and reduce.
Program reducing_program(int ranks);

// A square grid: broadcasts along the rows, reductions down the columns.
Program grid_program(int side);

}  // namespace simulator

// What travels on the tree of ranks while a cut is negotiated. A wave is one Poll from the root down to every
// rank and one Report from every rank back up. Only one wave runs at a time, and both carry only changes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "seqnum/comm_id.hpp"

namespace seqnum {

// The alarm of a state machine that waits for no time.
inline constexpr base::Deadline kNever = base::Deadline::max();

// One communicator, as far as its members in one subtree know.
struct Summary {
  CommId id;
  std::uint32_t members = 0;  // in the whole job
  std::uint32_t present = 0;  // of those, in this subtree. 0 withdraws an earlier summary
  std::uint32_t witness = 0;  // the lowest rank present
  Seq min_vote = 0;           // a member's vote is the last number that it has taken
  Seq min_entered = 0;        // as the vote, less a blocking collective that still waits at the gate
  Seq min_target = 0;
  Seq max_target = 0;
  friend bool operator==(const Summary&, const Summary&) = default;
};

struct Target {
  CommId id;
  Seq seq = 0;
};

// How many members in one subtree have freed a communicator. 0 withdraws an earlier count.
struct Freed {
  CommId id;
  std::uint32_t members = 0;
  std::uint32_t count = 0;
};

// A rank that the cut waits for.
struct Straggler {
  std::uint32_t rank = 0;
  std::string what;  // continues "waits for rank 3"
};

inline constexpr std::size_t kMostStragglersNamed = 4;
inline constexpr std::size_t kLongestStragglerText = 256;

// What the root needs to know of a subtree to choose the next step.
struct Standing {
  bool unsettled = false;             // a rank is short of a target, or holds the cut off
  bool holding = false;               // a rank is in a hold, or has been permitted one
  bool needy = false;                 // a rank has been behind for long enough to justify commits
  bool starved = false;               // and has stood still for as long, which justifies new holds
  bool moved = false;                 // a rank that was behind has come closer since the last wave
  bool can_commit = false;            // all members have voted for a collective
  bool can_permit = false;            // a rank waits to begin a hold
  bool can_push = false;              // a rank has voted for a collective that is not admitted
  bool undelivered = false;           // targets or retirements wait for the next Poll
  std::uint32_t behind = 0;           // ranks
  std::vector<Straggler> stragglers;  // the first few of them
};

enum class Order : std::uint8_t {
  Ask,     // report changes
  Commit,  // also admit what all members have voted for
  Push,    // also have each rank admit what it has voted for itself
  Cut,     // take the last targets; no Report follows
  Lower,   // the same, but cut below the targets that some member has not reached
};

constexpr bool is_cut(Order order) { return order >= Order::Cut; }

struct Poll {
  Order order = Order::Ask;
  bool permit_holds = false;  // one for each rank that waits to begin one
  std::vector<Target> targets;
  std::vector<CommId> retired;
  std::vector<Target> floors{};  // with Lower
};

struct Report {
  Standing standing;
  std::vector<Summary> summaries;
  std::vector<Freed> freed;
};

}  // namespace seqnum

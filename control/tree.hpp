// The binomial tree of ranks. Its depth and its fan-out grow with log(ranks), and each subtree is a range of
// consecutive ranks, so a communicator of neighbours is settled near its members and never reaches the root.
#pragma once

#include <vector>

namespace control {

inline constexpr int kRoot = 0;

// Not for the root.
inline int parent_of(int rank) { return rank & (rank - 1); }

// In rising order.
inline std::vector<int> children_of(int rank, int ranks) {
  std::vector<int> children;
  for (long step = 1; (rank & step) == 0 && rank + step < ranks; step *= 2) {
    children.push_back(static_cast<int>(rank + step));
  }
  return children;
}

}  // namespace control

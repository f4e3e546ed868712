// Who reads which saved bytes, and when, for an array that is restored into a cyclic layout. Knows no MPI.
//
// Each rank then needs a little of every saved piece, so each piece is read once, by one rank, and dealt out.
// What a rank saved is cut into a few lanes, and each reader serves a few lanes in turn. So all read about as
// much, each opens few files and reads them straight through, and all saved ranks advance together, which
// keeps the stretches of the array that are being filled in the cache.
#pragma once

#include <cstdint>

#include "malleable/distribution.hpp"

namespace malleable {

inline constexpr int kMostOpenRanks = 16;

class Schedule {
 public:
  struct Piece {
    int saved_rank = 0;
    std::int64_t offset = 0;
    std::int64_t size = 0;  // 0: nothing to read in this round
  };

  // `saved` must outlive the schedule.
  Schedule(const Distribution& saved, int readers, std::int64_t piece_size);

  std::int64_t rounds() const;
  // So many rounds in a row fill the same stretches of the array.
  std::int64_t rounds_per_turn() const { return batch_; }
  Piece piece(int reader, std::int64_t round) const;

 private:
  const Distribution& saved_;
  std::int64_t readers_;
  std::int64_t piece_size_;
  bool is_lopsided_;  // the ranks saved unequal amounts
  std::int64_t lanes_per_rank_;
  std::int64_t lanes_;
  std::int64_t lanes_per_reader_;
  std::int64_t batch_;            // the lanes that a reader serves in turn before it goes on to its next
  std::int64_t pieces_per_lane_;  // of the rank that saved most
};

}  // namespace malleable

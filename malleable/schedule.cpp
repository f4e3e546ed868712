#include "malleable/schedule.hpp"

#include <algorithm>
#include <numeric>

namespace malleable {
namespace {

// With this many lanes each, readers differ by at most a quarter.
constexpr std::int64_t kEnoughLanes = 4;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace

Schedule::Schedule(const Distribution& saved, int readers, std::int64_t piece_size)
    : saved_(saved), readers_(readers), piece_size_(piece_size) {
  const std::int64_t ranks = saved.layout == kReplicated ? 1 : saved.ranks;
  std::int64_t largest = 0;
  for (int rank = 0; rank < ranks; ++rank) largest = std::max(largest, saved.saved_by(rank).size());
  // Where ranks saved unequal amounts, the lanes of each must spread over all readers.
  is_lopsided_ = largest - largest / 8 > divide_up(saved.count * saved.element_size, ranks);
  const std::int64_t even_split = readers_ / std::gcd(ranks, readers_);
  lanes_per_rank_ = is_lopsided_ ? readers_ : std::min(even_split, divide_up(kEnoughLanes * readers_, ranks));
  lanes_ = ranks * lanes_per_rank_;
  lanes_per_reader_ = divide_up(lanes_, readers_);
  batch_ = std::min<std::int64_t>(lanes_per_reader_, kMostOpenRanks);
  pieces_per_lane_ = divide_up(divide_up(largest, piece_size), lanes_per_rank_);
}

std::int64_t Schedule::rounds() const {
  return divide_up(lanes_per_reader_, batch_) * batch_ * pieces_per_lane_;
}

Schedule::Piece Schedule::piece(int reader, std::int64_t round) const {
  const std::int64_t turn = round / batch_;
  const std::int64_t lane = (turn / pieces_per_lane_ * batch_ + round % batch_) * readers_ + reader;
  if (lane >= lanes_) return {};
  const auto rank = static_cast<int>(lane / lanes_per_rank_);
  const std::int64_t size = saved_.saved_by(rank).size();
  const std::int64_t pieces =
      is_lopsided_ ? divide_up(divide_up(size, piece_size_), lanes_per_rank_) : pieces_per_lane_;
  const std::int64_t in_lane = turn % pieces_per_lane_;
  if (in_lane >= pieces) return {};
  const std::int64_t offset = (lane % lanes_per_rank_ * pieces + in_lane) * piece_size_;
  return {rank, offset, std::clamp<std::int64_t>(size - offset, 0, piece_size_)};
}

}  // namespace malleable

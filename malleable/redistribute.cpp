#include "malleable/redistribute.hpp"

#include <algorithm>

#include "malleable/schedule.hpp"

namespace malleable {
namespace {

constexpr auto kStoredBlock = static_cast<std::int64_t>(store::kBlockSize);

// So that a rank goes on reading while a peer is late.
constexpr std::size_t kRoundsInFlight = 3;

// Small enough for the cache while messages stay worth sending, and so that counts fit an int.
std::int64_t piece_size_for(int ranks) {
  constexpr std::int64_t kRanksPerBlock = 16;
  constexpr std::int64_t kLargestRound = std::int64_t{1} << 30;
  return std::min((ranks + kRanksPerBlock - 1) / kRanksPerBlock * kStoredBlock, kLargestRound / ranks);
}

// One side of an all-to-all exchange: for each peer, the stretches that make up its message.
struct Messages {
  explicit Messages(int ranks)
      : stretches(static_cast<std::size_t>(ranks)), counts(stretches.size()), offsets(stretches.size()) {}

  // A rank's own part is copied directly and needs no message.
  void lay_out(std::size_t own) {
    int total = 0;
    for (std::size_t peer = 0; peer < stretches.size(); ++peer) {
      offsets[peer] = total;
      for (const Strides& strides : stretches[peer])
        total += peer == own ? 0 : static_cast<int>(strides.bytes());
      counts[peer] = total - offsets[peer];
    }
    buffer.resize(std::max(buffer.size(), static_cast<std::size_t>(total) + 1));
  }

  // Calls `move` with each stretch and its place in the buffer.
  template <class Move>
  void for_each(Move move) const {
    for (std::size_t peer = 0; peer < stretches.size(); ++peer) {
      if (counts[peer] == 0) continue;
      std::int64_t at = offsets[peer];
      for (const Strides& strides : stretches[peer]) {
        move(strides, at);
        at += strides.bytes();
      }
    }
  }

  std::vector<std::vector<Strides>> stretches;
  std::vector<int> counts;
  std::vector<int> offsets;
  std::vector<std::byte> buffer;
};

// One round of dealing pieces out.
struct Exchange {
  explicit Exchange(int ranks) : out(ranks), in(ranks) {}

  // The stretches of both sides have been filled in.
  void start(const Group& group, const std::byte* piece, std::byte* into) {
    const auto own = static_cast<std::size_t>(group.rank());
    out.lay_out(own);
    in.lay_out(own);
    out.for_each([&](Strides strides, std::int64_t at) {
      strides.to = at;
      strides.to_step = strides.length;
      copy(strides, piece, out.buffer.data());
    });
    MPI_Ialltoallv(out.buffer.data(), out.counts.data(), out.offsets.data(), MPI_BYTE, in.buffer.data(),
                   in.counts.data(), in.offsets.data(), MPI_BYTE, group.comm(), &request);
    for (const Strides& strides : in.stretches[own]) copy(strides, piece, into);
  }

  void complete(std::byte* into) {
    if (request == MPI_REQUEST_NULL) return;
    finish(request);
    in.for_each([&](Strides strides, std::int64_t at) {
      strides.from = at;
      strides.from_step = strides.length;
      copy(strides, in.buffer.data(), into);
    });
  }

  Messages out;
  Messages in;
  MPI_Request request = MPI_REQUEST_NULL;
};

}  // namespace

store::RankReader& Redistributor::reader(int saved_rank) {
  const auto found = std::ranges::find(open_, saved_rank, &OpenRank::rank);
  if (found != open_.end()) return *found->reader;
  if (open_.size() == kMostOpenRanks) open_.pop_front();
  open_.push_back({saved_rank, store_.read_rank(manifest_, saved_rank)});
  return *open_.back().reader;
}

void Redistributor::fetch(const Description& saved, const Distribution& wanted, std::span<std::byte> into) {
  if (wanted.is_cyclic() && wanted != saved.distribution) {
    group_.agree(read_and_deal(saved, wanted, into.data()));
  } else {
    group_.agree(attempt_reading([&] { read_own_share(saved, wanted, into.data()); }));
  }
}

// The share is one stretch of the array, and so one stretch of what each rank saved; or it is just what this
// rank saved. Saved ranks take turns, a block each, so that they fill the same cache lines together.
void Redistributor::read_own_share(const Description& saved, const Distribution& wanted, std::byte* into) {
  struct Source {
    int rank;
    Comb comb;
    std::int64_t at;
    std::int64_t end;
  };
  const Comb own = wanted.held_by(group_.rank());
  std::vector<Source> sources;
  for (int rank = 0; rank < saved.distribution.ranks; ++rank) {
    const Comb comb = saved.distribution.saved_by(rank);
    const Source source{rank, comb, comb.local(own.first), comb.local(own.end)};
    if (source.at < source.end && (!wanted.is_cyclic() || rank == group_.rank())) sources.push_back(source);
  }
  const std::string stream = saved.stream();
  std::vector<Strides> shared;
  while (!sources.empty()) {
    for (Source& source : std::span(sources).first(std::min<std::size_t>(sources.size(), kMostOpenRanks))) {
      const std::int64_t size = std::min(source.end - source.at, kStoredBlock - source.at % kStoredBlock);
      reader(source.rank).read(stream, source.at, size, [&](std::span<const std::byte> bytes) {
        overlap(source.comb, source.at, std::ssize(bytes), own, shared);
        for (const Strides& strides : shared) copy(strides, bytes.data(), into);
        source.at += std::ssize(bytes);
      });
    }
    std::erase_if(sources, [](const Source& source) { return source.at == source.end; });
  }
}

// A rank that meets damage stops reading, but takes part in every round.
Failure Redistributor::read_and_deal(const Description& saved, const Distribution& wanted, std::byte* into) {
  const std::int64_t piece_size = piece_size_for(group_.size());
  const Schedule schedule(saved.distribution, group_.size(), piece_size);
  const Comb own = wanted.held_by(group_.rank());
  const std::string stream = saved.stream();
  std::vector<std::byte> bytes(static_cast<std::size_t>(piece_size));
  std::vector<Exchange> exchanges(kRoundsInFlight, Exchange(group_.size()));
  Failure failure;
  for (std::int64_t round = 0; round < schedule.rounds(); ++round) {
    const Schedule::Piece mine = schedule.piece(group_.rank(), round);
    if (mine.size > 0 && failure.code == 0) {
      failure = attempt_reading(
          [&] { reader(mine.saved_rank).read(stream, mine.offset, std::span(bytes).first(mine.size)); });
    }
    Exchange& exchange = exchanges[static_cast<std::size_t>(round) % kRoundsInFlight];
    exchange.complete(into);
    bool idle = true;
    for (int peer = 0; peer < group_.size(); ++peer) {
      const Schedule::Piece theirs = schedule.piece(peer, round);
      idle = idle && theirs.size == 0;
      overlap(saved.distribution.saved_by(mine.saved_rank), mine.offset, mine.size, wanted.held_by(peer),
              exchange.out.stretches[peer]);
      overlap(saved.distribution.saved_by(theirs.saved_rank), theirs.offset, theirs.size, own,
              exchange.in.stretches[peer]);
    }
    if (!idle) exchange.start(group_, bytes.data(), into);
  }
  for (Exchange& exchange : exchanges) exchange.complete(into);
  return failure;
}

}  // namespace malleable

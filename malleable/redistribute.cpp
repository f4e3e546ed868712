#include "malleable/redistribute.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "malleable/schedule.hpp"

namespace malleable {
namespace {

constexpr auto kStoredBlock = static_cast<std::int64_t>(store::kBlockSize);

// The rounds that are put into place together bring about this much at most, unless one alone brings more.
constexpr std::int64_t kMostWoven = std::int64_t{4} << 20;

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

  // Gives all stretches a place in the buffer, one behind the other, but for those of the rank `left_out`.
  void lay_out(std::optional<std::size_t> left_out) {
    int total = 0;
    for (std::size_t peer = 0; peer < stretches.size(); ++peer) {
      offsets[peer] = total;
      for (const Strides& strides : stretches[peer])
        total += peer == left_out ? 0 : static_cast<int>(strides.bytes());
      counts[peer] = total - offsets[peer];
    }
    buffer.resize(std::max(buffer.size(), static_cast<std::size_t>(total) + 1));
  }

  std::vector<std::vector<Strides>> stretches;
  std::vector<int> counts;
  std::vector<int> offsets;
  std::vector<std::byte> buffer;
};

// One round of dealing pieces out.
struct Exchange {
  explicit Exchange(int ranks) : out(ranks), in(ranks) {}

  // The stretches of both sides have been filled in. A rank's own part needs no message.
  void lay_out(std::size_t own) {
    out.lay_out(own);
    in.lay_out(std::nullopt);
    in.counts[own] = 0;
  }

  void pack(std::size_t own, const std::byte* piece) {
    for (std::size_t peer = 0; peer < out.stretches.size(); ++peer) {
      Messages& side = peer == own ? in : out;
      std::int64_t at = side.offsets[peer];
      for (Strides strides : out.stretches[peer]) {
        strides.to = std::exchange(at, at + strides.bytes());
        strides.to_step = strides.length;
        copy(strides, piece, side.buffer.data());
      }
    }
  }

  void start(const Group& group) {
    MPI_Ialltoallv(out.buffer.data(), out.counts.data(), out.offsets.data(), MPI_BYTE, in.buffer.data(),
                   in.counts.data(), in.offsets.data(), MPI_BYTE, group.comm(), &request);
  }

  // Adds what has arrived to `transfers`.
  void complete(std::vector<Transfer>& transfers) {
    if (request == MPI_REQUEST_NULL) return;
    finish(request);
    std::int64_t at = 0;
    for (const std::vector<Strides>& of_peer : in.stretches) {
      for (Strides strides : of_peer) {
        strides.from = std::exchange(at, at + strides.bytes());
        strides.from_step = strides.length;
        transfers.push_back({strides, in.buffer.data()});
      }
    }
  }

  Messages out;
  Messages in;
  MPI_Request request = MPI_REQUEST_NULL;
};

// Hands `use` the piece, which is copied to `spare` only if the store has it in parts.
template <class Use>
void with_piece(store::RankReader& reader, const std::string& stream, const Schedule::Piece& piece,
                std::vector<std::byte>& spare, Use use) {
  spare.clear();
  reader.read(stream, piece.offset, piece.size, [&](std::span<const std::byte> bytes) {
    if (std::ssize(bytes) == piece.size) return use(bytes.data());
    spare.insert(spare.end(), bytes.begin(), bytes.end());
    if (std::ssize(spare) == piece.size) use(spare.data());
  });
}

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

// Two sets of rounds are in flight, so that a rank goes on reading while a peer is late. A rank that meets
// damage stops reading, but takes part in every round.
Failure Redistributor::read_and_deal(const Description& saved, const Distribution& wanted, std::byte* into) {
  const std::int64_t piece_size = piece_size_for(group_.size());
  const Schedule schedule(saved.distribution, group_.size(), piece_size);
  const auto rank = static_cast<std::size_t>(group_.rank());
  const Comb own = wanted.held_by(group_.rank());
  const std::string stream = saved.stream();
  const std::int64_t per_set =
      std::max<std::int64_t>(std::min(kMostWoven / piece_size, schedule.rounds_per_turn()), 1);
  std::vector<Exchange> exchanges(static_cast<std::size_t>(2 * per_set), Exchange(group_.size()));
  std::vector<Transfer> transfers;
  const auto put_in_place = [&](std::span<Exchange> set) {
    transfers.clear();
    for (Exchange& exchange : set) exchange.complete(transfers);
    weave(transfers, into);
  };
  std::vector<std::byte> spare;
  Failure failure;
  for (std::int64_t round = 0; round < schedule.rounds(); ++round) {
    const auto place = static_cast<std::size_t>(round % std::ssize(exchanges));
    if (round % per_set == 0) put_in_place(std::span(exchanges).subspan(place, per_set));
    Exchange& exchange = exchanges[place];
    const Schedule::Piece mine = schedule.piece(group_.rank(), round);
    bool idle = true;
    for (int peer = 0; peer < group_.size(); ++peer) {
      const Schedule::Piece theirs = schedule.piece(peer, round);
      idle = idle && theirs.size == 0;
      overlap(saved.distribution.saved_by(mine.saved_rank), mine.offset, mine.size, wanted.held_by(peer),
              exchange.out.stretches[peer]);
      overlap(saved.distribution.saved_by(theirs.saved_rank), theirs.offset, theirs.size, own,
              exchange.in.stretches[peer]);
    }
    if (idle) continue;
    exchange.lay_out(rank);
    if (mine.size > 0 && failure.code == 0) {
      failure = attempt_reading([&] {
        with_piece(reader(mine.saved_rank), stream, mine, spare,
                   [&](const std::byte* piece) { exchange.pack(rank, piece); });
      });
    }
    exchange.start(group_);
  }
  put_in_place(exchanges);
  return failure;
}

}  // namespace malleable

#include "malleable/distribution.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <numeric>

#include "malleable/schedule.hpp"

namespace {

using malleable::Distribution;
using Bytes = std::vector<std::byte>;

std::int64_t pick(std::int64_t least, std::int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

Distribution any_distribution(std::int64_t count, std::int64_t element_size) {
  Distribution result{
      count, element_size, pick(-3, 2), static_cast<int>(pick(1, pick(0, 9) == 0 ? 70 : 7)), {}};
  if (result.layout == 0)
    result.layout =
        pick(0, 9) == 0 ? INT64_MAX : pick(1, std::min(count + 2, std::int64_t{1} << pick(2, 56)));
  if (result.layout != malleable::kGivenBlocks) return result;
  result.starts = {0, count};
  for (int rank = 1; rank < result.ranks; ++rank) result.starts.push_back(pick(0, count));
  std::ranges::sort(result.starts);
  return result;
}

// The layouts as the header of the API words them, an element at a time.
bool holds(const Distribution& array, int rank, std::int64_t element) {
  if (array.layout == malleable::kReplicated) return true;
  if (array.layout > 0) return element / array.layout % array.ranks == rank;
  if (array.layout == malleable::kGivenBlocks)
    return array.starts[rank] <= element && element < array.starts[rank + 1];
  int owner = -1;
  for (std::int64_t dealt = 0; dealt <= element;) {
    ++owner;
    dealt += array.count / array.ranks + (owner < array.count % array.ranks ? 1 : 0);
  }
  return owner == rank;
}

Bytes share_of(const Distribution& array, int rank) {
  Bytes bytes;
  for (std::int64_t element = 0; element < array.count; ++element) {
    if (!holds(array, rank, element)) continue;
    for (std::int64_t at = 0; at < array.element_size; ++at) {
      bytes.push_back(static_cast<std::byte>((element * array.element_size + at) % 251 + 1));
    }
  }
  return bytes;
}

TEST(Redistribution, EveryByteIsReadOnceAndReachesItsPlaceOnce) {
  EXPECT_TRUE(rc::check([] {
    const std::int64_t count = pick(0, pick(0, 1) == 0 ? 9 : 300);
    const std::int64_t element_size = pick(0, 1) == 0 ? 1 << pick(0, 4) : pick(0, 13);
    const Distribution saved = any_distribution(count, element_size);
    const Distribution wanted = any_distribution(count, element_size);
    RC_ASSERT(saved.is_valid() && wanted.is_valid());
    std::vector<Bytes> sources;
    std::vector<Bytes> targets;
    for (int rank = 0; rank < saved.ranks; ++rank) sources.push_back(share_of(saved, rank));
    for (int rank = 0; rank < wanted.ranks; ++rank) targets.emplace_back(wanted.held_by(rank).size());

    const malleable::Schedule schedule(saved, wanted.ranks, pick(1, 1 + count * element_size));
    std::int64_t read = 0;
    std::vector<std::int64_t> filled(targets.size());
    std::vector<malleable::Strides> shared;
    for (std::int64_t turn = 0; turn < schedule.rounds() * wanted.ranks; ++turn) {
      const auto piece = schedule.piece(static_cast<int>(turn % wanted.ranks), turn / wanted.ranks);
      read += piece.size;
      for (int rank = 0; rank < wanted.ranks && piece.size > 0; ++rank) {
        overlap(saved.saved_by(piece.saved_rank), piece.offset, piece.size, wanted.held_by(rank), shared);
        for (const malleable::Strides& strides : shared) {
          copy(strides, &sources[piece.saved_rank].at(piece.offset), targets[rank].data());
          filled[rank] += strides.bytes();
        }
      }
    }
    RC_ASSERT(read == count * element_size);
    for (int rank = 0; rank < wanted.ranks; ++rank) {
      RC_ASSERT(filled[rank] == std::ssize(targets[rank]));
      RC_ASSERT(bool{targets[rank] == share_of(wanted, rank)});
    }
  }));
}

// Long enough for several tiles, with strands that begin and end at different places.
TEST(Redistribution, WeavingFillsWhatCopyingEachWould) {
  EXPECT_TRUE(rc::check([] {
    const std::int64_t count = pick(0, 6000);
    const std::int64_t element_size = pick(0, 1) == 0 ? 1 << pick(0, 4) : pick(1, 13);
    const Distribution saved{count, element_size, pick(1, 3), static_cast<int>(pick(1, 7)), {}};
    const Distribution wanted{count, element_size, pick(1, 3), static_cast<int>(pick(1, 3)), {}};
    std::vector<Bytes> sources(saved.ranks);
    std::vector<malleable::Transfer> transfers;
    std::vector<malleable::Strides> shared;
    Bytes copied(wanted.held_by(0).size());
    Bytes woven = copied;
    for (int rank = 0; rank < saved.ranks; ++rank) {
      sources[rank] = share_of(saved, rank);
      const std::int64_t offset = pick(0, std::min<std::int64_t>(std::ssize(sources[rank]), 20));
      const std::int64_t size = pick(0, std::ssize(sources[rank]) - offset);
      overlap(saved.saved_by(rank), offset, size, wanted.held_by(0), shared);
      for (const malleable::Strides& strides : shared) {
        copy(strides, sources[rank].data() + offset, copied.data());
        transfers.push_back({strides, sources[rank].data() + offset});
      }
    }
    weave(transfers, woven.data());
    RC_ASSERT(bool{woven == copied});
  }));
}

TEST(Redistribution, HugeArraysMapExactlyInFewStrides) {
  EXPECT_TRUE(rc::check([] {
    const std::int64_t count = pick(std::int64_t{1} << 31, std::int64_t{1} << 56);
    const Distribution saved = any_distribution(count, 8);
    const Distribution wanted = any_distribution(count, 8);
    const malleable::Comb source = saved.held_by(static_cast<int>(pick(0, saved.ranks - 1)));
    const std::int64_t offset = pick(0, source.size());
    const std::int64_t size = std::min<std::int64_t>(source.size() - offset, 1 << 24);
    std::int64_t dealt = 0;
    std::vector<malleable::Strides> shared;
    for (int rank = 0; rank < wanted.ranks; ++rank) {
      const malleable::Comb target = wanted.saved_by(rank);
      overlap(source, offset, size, target, shared);
      RC_ASSERT(std::ssize(shared) < size / 500 + 100);
      for (const malleable::Strides& strides : shared) {
        const std::int64_t last = strides.repeats - 1;
        RC_ASSERT(source.global(offset + strides.from + last * strides.from_step) ==
                  target.global(strides.to + last * strides.to_step));
        dealt += strides.bytes();
      }
    }
    RC_ASSERT(dealt == size);
  }));
}

TEST(Redistribution, NoReaderGetsMuchMoreThanItsShare) {
  EXPECT_TRUE(rc::check([] {
    constexpr std::int64_t kPiece = 1000;
    const Distribution saved = any_distribution(pick(1000, 2000) * kPiece, 1);
    const auto readers = static_cast<int>(pick(1, 12));
    const malleable::Schedule schedule(saved, readers, kPiece);
    for (int reader = 0; reader < readers; ++reader) {
      std::int64_t read = 0;
      for (std::int64_t round = 0; round < schedule.rounds(); ++round)
        read += schedule.piece(reader, round).size;
      RC_ASSERT(read <= saved.count / readers * 3 / 2 + saved.ranks * kPiece);
    }
  }));
}

}  // namespace

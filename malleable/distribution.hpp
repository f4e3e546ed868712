// Which rank holds which bytes of an array, and what two ranks' holdings have in common. Knows no MPI.
//
// Every layout gives a rank a comb: runs of equal length at equal distances. What two combs share repeats
// with the least common multiple of their periods, so it takes few strided copies, however small the runs
// are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace malleable {

// As in <ckptpmpi/data.h>. A positive layout is the block length of a block-cyclic one.
inline constexpr std::int64_t kBlock = -1;
inline constexpr std::int64_t kReplicated = -2;
inline constexpr std::int64_t kGivenBlocks = -3;

inline constexpr std::int64_t kLargestArray = std::int64_t{1} << 60;  // bytes, and elements

// The global positions first + i * period + j, for j < run, that lie before `end`.
struct Comb {
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::int64_t run = 1;
  std::int64_t period = 1;

  bool operator==(const Comb&) const = default;
  bool has_gaps() const { return run != period; }
  std::int64_t size() const { return local(end); }
  std::int64_t local(std::int64_t global) const;  // how many positions precede `global`
  std::int64_t global(std::int64_t local) const { return first + local / run * period + local % run; }
};

struct Distribution {
  std::int64_t count = 0;
  std::int64_t element_size = 1;
  std::int64_t layout = kBlock;
  std::int32_t ranks = 1;
  std::vector<std::int64_t> starts;  // kGivenBlocks: each rank's first element, and then the count

  bool operator==(const Distribution&) const = default;
  bool is_valid() const;
  bool is_cyclic() const { return layout > 0 && ranks > 1; }
  Comb held_by(int rank) const;
  Comb saved_by(int rank) const;  // the same, but for a replicated array, which only rank 0 saves
};

// `repeats` stretches of `length` bytes. Offsets and steps are local to the source and to the target.
struct Strides {
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::int64_t length = 0;
  std::int64_t repeats = 1;
  std::int64_t from_step = 0;
  std::int64_t to_step = 0;

  std::int64_t bytes() const { return length * repeats; }
};

// Replaces `shared` with the part of the source's local bytes [offset, offset + size) that the target holds.
// `from` counts from `offset`.
void overlap(const Comb& source, std::int64_t offset, std::int64_t size, const Comb& target,
             std::vector<Strides>& shared);

void copy(const Strides& strides, const std::byte* source, std::byte* target);

struct Transfer {
  Strides strides;
  const std::byte* source = nullptr;
};
// Does all `transfers`, whose places in `target` do not overlap. Those that lie among one another go
// together, a little of each at a time, so that the cache fetches each line of `target` once. Reorders
// `transfers`.
void weave(std::span<Transfer> transfers, std::byte* target);

}  // namespace malleable

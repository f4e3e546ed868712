#include "malleable/distribution.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace malleable {
namespace {

std::int64_t product_up_to(std::int64_t a, std::int64_t b, std::int64_t most) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? most : std::min(product, most);
}

// These three take a position that is not before the comb's first.
std::int64_t phase(const Comb& comb, std::int64_t at) { return (at - comb.first) % comb.period; }

std::int64_t next_held(const Comb& comb, std::int64_t at) {
  return phase(comb, at) < comb.run ? at : at - phase(comb, at) + comb.period;
}

std::int64_t run_end(const Comb& comb, std::int64_t at) {
  return comb.has_gaps() ? at - phase(comb, at) + comb.run : comb.end;
}

std::int64_t cycle_of(const Comb& a, const Comb& b) {
  return product_up_to(a.period / std::gcd(a.period, b.period), b.period, INT64_MAX);
}

// Adds what both hold in the global range [low, high), moved by the offsets of `origin`.
void add_cycles(const Comb& source, const Comb& target, std::int64_t low, std::int64_t high,
                const Strides& origin, std::vector<Strides>& shared) {
  const auto add_runs = [&](std::int64_t at, std::int64_t stop, Strides strides) {
    while ((at = next_held(source, at)) < stop) {
      if (const std::int64_t next = next_held(target, at); next != at) {
        at = next;
        continue;
      }
      strides.from = origin.from + source.local(at);
      strides.to = origin.to + target.local(at);
      strides.length = std::min({stop, run_end(source, at), run_end(target, at)}) - at;
      shared.push_back(strides);
      at += strides.length;
    }
  };

  // Whole cycles begin at the start of a run, so that none is split in two.
  const Comb& gapped = source.has_gaps() ? source : target;
  const std::int64_t start = std::min(high, low + (gapped.period - phase(gapped, low)) % gapped.period);
  const std::int64_t cycle = cycle_of(source, target);
  const std::int64_t cycles = gapped.has_gaps() ? (high - start) / cycle : 0;
  add_runs(low, start, {});
  if (cycles > 0) {
    add_runs(start, start + cycle,
             {0, 0, 0, cycles, cycle / source.period * source.run, cycle / target.period * target.run});
  }
  add_runs(start + cycles * cycle, high, {});
}

// Whether it takes fewer strides to treat each run of `coarse` by itself, at about three a run, than to list
// the runs of `fine` in a whole cycle.
bool is_far_coarser(const Comb& coarse, const Comb& fine, std::int64_t span) {
  const std::int64_t cycle = std::min(cycle_of(coarse, fine), span);
  return coarse.has_gaps() && fine.has_gaps() && coarse.run / fine.period / 3 >= span / cycle;
}

// Each is given as a comb without gaps.
template <class Use>
void for_each_run(const Comb& comb, std::int64_t low, std::int64_t high, Use use) {
  for (std::int64_t at = next_held(comb, low); at < high; at = next_held(comb, run_end(comb, at))) {
    use(Comb{at, std::min(high, run_end(comb, at))});
  }
}

// A length known at compile time makes each stretch a single move.
template <std::int64_t kLength>
void copy_each(Strides strides, const std::byte* source, std::byte* target) {
  const auto length = static_cast<std::size_t>(kLength != 0 ? kLength : strides.length);
#pragma GCC unroll 4
  for (std::int64_t at = 0; at < strides.repeats; ++at) {
    std::memcpy(target + strides.to + at * strides.to_step, source + strides.from + at * strides.from_step,
                length);
  }
}

// `strands` have the same step in the target, and are ordered by their place there.
void weave_strands(std::span<const Transfer> strands, std::byte* target) {
  constexpr std::int64_t kTile = 1024;
  constexpr std::int64_t kMostPrefetched = 4096;
  constexpr std::int64_t kLeastRepeats = 32;
  constexpr std::int64_t kLine = 64;
  const Strides& first = strands.front().strides;
  const std::int64_t at_once = std::max(kTile / first.to_step, kLeastRepeats);
  std::int64_t most = 0;
  for (const Transfer& strand : strands) most = std::max(most, strand.strides.repeats);
  for (std::int64_t done = 0; done < most; done += at_once) {
    if (first.to_step * at_once <= kMostPrefetched && done + 2 * at_once < first.repeats) {
      const std::byte* const next = target + first.to + (done + at_once) * first.to_step;
      for (std::int64_t at = 0; at < at_once * first.to_step; at += kLine) __builtin_prefetch(next + at, 1);
    }
    for (const Transfer& strand : strands) {
      Strides part = strand.strides;
      part.from += done * part.from_step;
      part.to += done * part.to_step;
      part.repeats = std::min(at_once, part.repeats - done);
      if (part.repeats > 0) copy(part, strand.source, target);
    }
  }
}

}  // namespace

std::int64_t Comb::local(std::int64_t global) const {
  const std::int64_t span = std::max<std::int64_t>(std::min(global, end) - first, 0);
  return span / period * run + std::min(span % period, run);
}

bool Distribution::is_valid() const {
  if (ranks < 1 || count < 0 || element_size < 0 ||
      count > kLargestArray / std::max<std::int64_t>(element_size, 1)) {
    return false;
  }
  if (layout != kGivenBlocks) return layout > 0 || layout == kBlock || layout == kReplicated;
  return starts.size() == static_cast<std::size_t>(ranks) + 1 && starts.front() == 0 &&
         starts.back() == count && std::ranges::is_sorted(starts);
}

Comb Distribution::held_by(int rank) const {
  const std::int64_t bytes = count * element_size;
  if (layout == kReplicated || ranks == 1 || bytes == 0) return {0, bytes};
  if (layout > 0) {
    const std::int64_t run = product_up_to(layout, element_size, bytes);
    if (run == bytes) return {0, rank == 0 ? bytes : 0};
    return {product_up_to(run, rank, bytes), bytes, run, product_up_to(run, ranks, bytes)};
  }
  const auto start = [this](std::int64_t of) {
    return layout == kBlock ? count / ranks * of + std::min(of, count % ranks)
                            : starts[static_cast<std::size_t>(of)];
  };
  return {start(rank) * element_size, start(rank + 1) * element_size};
}

Comb Distribution::saved_by(int rank) const {
  return layout == kReplicated && rank != 0 ? Comb{} : held_by(rank);
}

void overlap(const Comb& source, std::int64_t offset, std::int64_t size, const Comb& target,
             std::vector<Strides>& shared) {
  shared.clear();
  if (size == 0) return;
  if (source == target) {
    shared.push_back({0, offset, size});
    return;
  }
  const std::int64_t low = std::max(source.global(offset), target.first);
  const std::int64_t high = std::min(source.global(offset + size - 1) + 1, target.end);
  if (low >= high) return;

  const Strides origin{-offset, 0};
  if (is_far_coarser(target, source, high - low)) {
    for_each_run(target, low, high, [&](const Comb& run) {
      add_cycles(source, run, run.first, run.end, {origin.from, target.local(run.first)}, shared);
    });
  } else if (is_far_coarser(source, target, high - low)) {
    for_each_run(source, low, high, [&](const Comb& run) {
      add_cycles(run, target, run.first, run.end, {origin.from + source.local(run.first), 0}, shared);
    });
  } else {
    add_cycles(source, target, low, high, origin, shared);
  }
}

void copy(const Strides& strides, const std::byte* source, std::byte* target) {
  if (strides.from_step == strides.length && strides.to_step == strides.length) {
    return copy_each<0>({strides.from, strides.to, strides.bytes()}, source, target);
  }
  switch (strides.length) {
    case 1:
      return copy_each<1>(strides, source, target);
    case 2:
      return copy_each<2>(strides, source, target);
    case 4:
      return copy_each<4>(strides, source, target);
    case 8:
      return copy_each<8>(strides, source, target);
    case 16:
      return copy_each<16>(strides, source, target);
    default:
      return copy_each<0>(strides, source, target);
  }
}

void weave(std::span<Transfer> transfers, std::byte* target) {
  std::ranges::sort(transfers, {},
                    [](const Transfer& each) { return std::pair(each.strides.to_step, each.strides.to); });
  while (!transfers.empty()) {
    const Strides& first = transfers.front().strides;
    const auto others = std::ranges::find_if(transfers.subspan(1), [&](const Transfer& each) {
      return each.strides.to_step != first.to_step || each.strides.to - first.to >= 2 * first.to_step;
    });
    const std::span strands(transfers.begin(), others);
    strands.size() == 1 ? copy(first, strands.front().source, target) : weave_strands(strands, target);
    transfers = transfers.subspan(strands.size());
  }
}

}  // namespace malleable

// Names for communicators that every member computes alike, without communication.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

namespace seqnum {

// The number of a collective on its communicator. The first is 1.
using Seq = std::uint64_t;

struct CommId {
  std::uint64_t hi = 0;
  std::uint64_t lo = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is the compiler's own
  friend auto operator<=>(const CommId&, const CommId&) = default;
};

struct CommIdHash {
  std::size_t operator()(CommId id) const noexcept { return id.hi ^ id.lo; }
};

inline constexpr CommId kWorldId{0, 1};

// The id of what collective `parent_seq` on `parent` made. `salt` tells apart the things that one call makes,
// such as the parts of a split: pass their members.
CommId derive_id(CommId parent, Seq parent_seq, std::span<const int> salt);

}  // namespace seqnum

#include "seqnum/comm_id.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace seqnum {

CommId derive_id(CommId parent, Seq parent_seq, std::span<const int> salt) {
  static constexpr int kNoSalt = 0;
  const XXH128_hash_t salted = XXH3_128bits(salt.empty() ? &kNoSalt : salt.data(), salt.size_bytes());
  const std::array<std::uint64_t, 5> words{parent.hi, parent.lo, parent_seq, salted.high64, salted.low64};
  const XXH128_hash_t id = XXH3_128bits(words.data(), sizeof words);
  return {id.high64, id.low64};
}

}  // namespace seqnum

// This file alone is compiled for AVX2, so it must use no inline function that another file has too.
#include "store/checksum_avx2.hpp"

#if defined(__x86_64__)
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace store::avx2 {

Digest digest(const void* bytes, std::size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return {hash.low64, hash.high64};
}

std::uint64_t checksum(const void* bytes, std::size_t size) { return XXH3_64bits(bytes, size); }

}  // namespace store::avx2
#endif

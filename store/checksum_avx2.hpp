// The same values as checksum.hpp gives, in half the time. Only for an x86-64 that has AVX2.
#pragma once

#include "store/checksum.hpp"

namespace store::avx2 {

Digest digest(const void* bytes, std::size_t size);
std::uint64_t checksum(const void* bytes, std::size_t size);

}  // namespace store::avx2

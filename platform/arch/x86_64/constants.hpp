// Include platform/arch.hpp, which picks the processor.
#pragma once

#include <cstddef>

namespace arch {

inline constexpr const char* kName = "x86-64";
inline constexpr std::size_t kPageSize = 4096;
inline constexpr std::size_t kSmallestHugePage = std::size_t{2} << 20;
inline constexpr int kAddressBits = 47;
// The first words of a global offset table, which the loader fills without a relocation.
inline constexpr std::size_t kLoadersOwnSlots = 3;

}  // namespace arch

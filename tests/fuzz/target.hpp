// What a fuzz target defines. It aborts, or lets an exception escape, to report a fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace fuzz {

// Valid inputs to start from; at least one.
std::vector<std::string> seeds();

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace fuzz

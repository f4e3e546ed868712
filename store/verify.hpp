// Checks every stored byte of a checkpoint, also those that a restart would not need.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "store/catalog.hpp"

namespace store {

struct Findings {
  std::vector<std::string> damage;
  std::vector<std::string> repaired;
};

enum class Repair { No, FromParity };

// `advance` is told of each run of bytes that has been read.
Findings verify(const std::string& dir, const Checkpoint& checkpoint, Repair repair,
                const std::function<void(std::uint64_t bytes)>& advance);

}  // namespace store

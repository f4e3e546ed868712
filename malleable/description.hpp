// What a commit says of its arrays. Rank 0 stores it beside them, as docs/internals/format.md describes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "malleable/distribution.hpp"

namespace malleable {

inline constexpr std::string_view kDescriptionStream = "description";
inline constexpr std::size_t kLargestDescription = std::size_t{1} << 30;

struct Description {
  std::string name;
  std::uint64_t signature = 0;
  Distribution distribution;

  std::string stream() const { return "array " + name; }
};

std::string encode(const std::vector<Description>& arrays);
std::vector<Description> decode_descriptions(std::string_view bytes, int ranks);  // throws store::Damaged

}  // namespace malleable

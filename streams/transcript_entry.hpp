// One entry of a transcript, as its writer and its readers share it.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "store/checksum.hpp"

namespace streams {

inline constexpr std::uint32_t kMarkEntry = 255;
// The write whose entries have the same time has printed only so many bytes, given in decimal.
inline constexpr std::uint32_t kShortWriteEntry = 254;

// Followed by `size` bytes.
struct EntryHeader {
  std::uint64_t checksum = 0;
  std::int64_t number = 0;  // the time, or a mark's checkpoint
  std::uint32_t kind = 0;   // a Channel, or one of the above
  std::uint32_t size = 0;

  static EntryHeader of(std::uint32_t kind, std::int64_t number, std::string_view bytes) {
    EntryHeader header{0, number, kind, static_cast<std::uint32_t>(bytes.size())};
    header.checksum = store::checksum(header.encoded()) ^ store::checksum(bytes);
    return header;
  }

  static EntryHeader at_start_of(std::string_view bytes) {
    EntryHeader header;
    std::memcpy(&header, bytes.data(), sizeof header);
    return header;
  }

  std::string_view encoded() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }
};
static_assert(sizeof(EntryHeader) == 24);

inline std::string segment_file(const std::string& directory, int rank, int segment) {
  return fmt::format("{}/{}.{}", directory, rank, segment);
}

}  // namespace streams

// Finds a stored chunk by its digest, at a cost of 24 to 32 bytes of memory for each.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "store/checksum.hpp"
#include "store/directory/index.hpp"

namespace store {

class ChunkTable {
 public:
  struct Place {
    std::uint32_t pack;  // up to kMostPacks
    std::uint32_t chunk;
  };

  // Appends the digest of the next chunk of `pack`. Of equal chunks, that of pack 0 is found, or
  // else that of the highest; so add those of pack 0 last.
  void add(std::uint32_t pack, const Digest& digest);
  void add_pack(std::uint32_t pack, std::vector<Digest> digests);

  bool has_at(Place place, const Digest& digest) const {
    return place.chunk < digests_[place.pack].size() && digests_[place.pack][place.chunk] == digest;
  }
  // Makes a find() or add() that follows soon faster.
  void expect(const Digest& digest) const { __builtin_prefetch(&slots_[digest.low & (slots_.size() - 1)]); }
  std::optional<Place> find(const Digest& digest) const;
  std::span<const Digest> digests_of(std::uint32_t pack) const { return digests_.at(pack); }

 private:
  std::size_t slot_for(const Digest& digest) const;
  void make_room(std::size_t more);
  void link(Place place);
  void link_all(std::uint32_t pack);

  std::array<std::vector<Digest>, kMostPacks + 1> digests_;
  std::vector<std::uint32_t> slots_ = std::vector<std::uint32_t>(1024);  // open addressing; 0 is free
  std::size_t count_ = 0;
};

}  // namespace store

#include "store/directory/chunk_table.hpp"

#include <bit>
#include <utility>

namespace store {
namespace {

std::uint32_t to_slot(ChunkTable::Place place) { return place.pack * kMostDigests + place.chunk + 1; }

ChunkTable::Place from_slot(std::uint32_t slot) {
  return {(slot - 1) / kMostDigests, (slot - 1) % kMostDigests};
}

}  // namespace

std::size_t ChunkTable::slot_for(const Digest& digest) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = digest.low & mask;; at = (at + 1) & mask) {
    if (slots_[at] == 0) return at;
    const Place place = from_slot(slots_[at]);
    if (digests_[place.pack][place.chunk] == digest) return at;
  }
}

void ChunkTable::link(Place place) { slots_[slot_for(digests_[place.pack][place.chunk])] = to_slot(place); }

void ChunkTable::make_room(std::size_t more) {
  count_ += more;
  if (2 * count_ <= slots_.size()) return;
  const std::vector<std::uint32_t> old =
      std::exchange(slots_, std::vector<std::uint32_t>(std::bit_ceil(2 * count_)));
  for (const std::uint32_t slot : old) {
    if (slot != 0) link(from_slot(slot));
  }
}

void ChunkTable::add(std::uint32_t pack, const Digest& digest) {
  std::vector<Digest>& digests = digests_.at(pack);
  if (digests.size() == kMostDigests) return;
  make_room(1);
  digests.push_back(digest);
  link({pack, static_cast<std::uint32_t>(digests.size() - 1)});
}

void ChunkTable::add_pack(std::uint32_t pack, std::vector<Digest> digests) {
  make_room(digests.size());
  digests_.at(pack) = std::move(digests);
  for (std::uint32_t chunk = 0; chunk < digests_[pack].size(); ++chunk) link({pack, chunk});
}

std::optional<ChunkTable::Place> ChunkTable::find(const Digest& digest) const {
  const std::uint32_t slot = slots_[slot_for(digest)];
  if (slot == 0) return std::nullopt;
  return from_slot(slot);
}

}  // namespace store

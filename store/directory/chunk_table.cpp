#include "store/directory/chunk_table.hpp"

#include <bit>
#include <utility>

namespace store {
namespace {

// A slot also has a few bits of the digest, which spare nearly all looks at those of other chunks.
constexpr std::uint32_t kPlaces = 1U << 27;
static_assert((kMostPacks + 1) * kMostDigests < kPlaces);
constexpr std::uint32_t kLinksAhead = 16;

std::uint32_t tag_of(const Digest& digest) { return static_cast<std::uint32_t>(digest.high) / kPlaces; }

std::uint32_t to_slot(ChunkTable::Place place, const Digest& digest) {
  return tag_of(digest) * kPlaces + place.pack * kMostDigests + place.chunk + 1;
}

ChunkTable::Place from_slot(std::uint32_t slot) {
  const std::uint32_t place = slot % kPlaces - 1;
  return {place / kMostDigests, place % kMostDigests};
}

}  // namespace

std::size_t ChunkTable::slot_for(const Digest& digest) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = digest.low & mask;; at = (at + 1) & mask) {
    if (slots_[at] == 0) return at;
    if (slots_[at] / kPlaces == tag_of(digest) && has_at(from_slot(slots_[at]), digest)) return at;
  }
}

void ChunkTable::link(Place place) {
  const Digest& digest = digests_[place.pack][place.chunk];
  slots_[slot_for(digest)] = to_slot(place, digest);
}

void ChunkTable::link_all(std::uint32_t pack) {
  const std::vector<Digest>& digests = digests_[pack];
  for (std::uint32_t chunk = 0; chunk < digests.size(); ++chunk) {
    if (chunk + kLinksAhead < digests.size()) expect(digests[chunk + kLinksAhead]);
    link({pack, chunk});
  }
}

void ChunkTable::make_room(std::size_t more) {
  count_ += more;
  if (2 * count_ <= slots_.size()) return;
  slots_ = std::vector<std::uint32_t>();
  slots_.resize(std::bit_ceil(2 * count_));
  for (std::uint32_t pack = 1; pack <= digests_.size(); ++pack) link_all(pack % digests_.size());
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
  link_all(pack);
}

std::optional<ChunkTable::Place> ChunkTable::find(const Digest& digest) const {
  const std::uint32_t slot = slots_[slot_for(digest)];
  if (slot == 0) return std::nullopt;
  return from_slot(slot);
}

}  // namespace store

// Writes a rank's streams into a pack of a DirectoryStore.
//
// Bytes pass once through checksum, de-duplication and compression. Streams are cut into chunks of one page,
// counted from the stream's start. Chunks of zeros are not stored, and a chunk that this checkpoint or the
// rank's previous one already has is not stored again. The older file is then hard-linked into this
// checkpoint, so deleting any checkpoint leaves the others whole, and it is read back first, so a new
// checkpoint never leans on damaged bytes.
#include <algorithm>
#include <array>
#include <cstring>

#include "base/assert.hpp"
#include "base/log.hpp"
#include "store/directory/chunk_table.hpp"
#include "store/directory/directory_store.hpp"
#include "store/directory/kept_files.hpp"
#include "store/directory/layout.hpp"
#include "store/directory/pack.hpp"
#include "store/disk.hpp"

namespace store {
namespace {

// Below this a saving is not worth giving up a second, independent copy.
constexpr std::uint64_t kLeastSharedBytes = std::uint64_t{4} << 20;

// While writing, the new pack is number 0 and those of the previous checkpoint follow.
constexpr std::uint32_t kOwnPack = 0;

// A pack of the previous checkpoint, and how this one has used it so far.
struct OldPack {
  explicit OldPack(PackReader from)
      : reader(std::move(from)), checked(reader.pack().blocks.size()), used(reader.pack().chunks) {}

  std::uint64_t used_bytes() const {
    return used_count == 0 ? 0 : reader.pack().file_size() / reader.pack().chunks * used_count;
  }

  // Reads a block back at its first use. After any damage the pack offers nothing more.
  bool can_lend(std::size_t block) {
    if (lending && !checked[block]) {
      lending = reader.is_sound(reader.pack().blocks[block]);
      checked[block] = true;
      if (!lending) base::warn("{} is damaged; the new checkpoint does not use it", reader.path());
    }
    return lending;
  }

  bool is_sound() {
    for (std::size_t block = 0; block < checked.size(); ++block) {
      if (!can_lend(block)) return false;
    }
    return std::ranges::all_of(reader.pack().parity,
                               [this](const Piece& one) { return reader.is_sound(one); });
  }

  PackReader reader;
  std::vector<bool> checked;
  std::vector<bool> used;
  std::uint64_t used_count = 0;
  bool lending = true;
};

bool is_zero(Chunk chunk) {
  static constexpr std::array<std::byte, kChunkSize> kZeros{};
  return std::memcmp(chunk.data(), kZeros.data(), kChunkSize) == 0;
}

void extend(std::vector<Extent>& extents, const Extent& next) {
  if (!extents.empty()) {
    Extent& last = extents.back();
    const bool follows = next.pack == Extent::kZeros || last.first + last.chunks == next.first;
    if (last.pack == next.pack && follows && last.chunks <= UINT32_MAX - next.chunks) {
      last.chunks += next.chunks;
      return;
    }
  }
  extents.push_back(next);
}

class IndexingWriter final : public RankWriter {
 public:
  // `candidates` are the store's, newest first.
  IndexingWriter(const std::string& dir, const RankPart& part, base::Compression compression,
                 const std::vector<Checkpoint>& candidates)
      : place_(partial_dir(dir, part.id)),
        rank_(part.rank),
        index_{part.run, part.id, static_cast<std::uint32_t>(part.rank), {}, {}, {}},
        kept_files_(kept_files_dir(dir, part.run)),
        own_(place_ + '/' + pack_name(part.rank, part.id), part.id, compression) {
    if (!candidates.empty()) open_previous(dir, candidates.front());
  }

  void spare_cache() override { own_.spare_cache(); }

  std::string scratch_dir() const override { return place_; }

  Stream open(std::string_view name) override {
    if (std::ranges::find(index_.streams, name, &StreamEntry::name) != index_.streams.end()) {
      base::fail("the stream {} is written twice", name);
    }
    index_.streams.push_back({std::string(name), 0, {}});
    tails_.emplace_back();
    return static_cast<Stream>(tails_.size() - 1);
  }

  void append(Stream stream, std::span<const std::byte> bytes) override {
    StreamEntry& entry = index_.streams.at(static_cast<std::size_t>(stream));
    std::vector<std::byte>& tail = tails_[static_cast<std::size_t>(stream)];
    entry.size += bytes.size();
    while (!bytes.empty()) {
      const std::span<const std::byte> part = bytes.first(std::min(bytes.size(), kChunkSize - tail.size()));
      bytes = bytes.subspan(part.size());
      if (part.size() == kChunkSize) {
        extend(entry.extents, place(Chunk(part)));
        continue;
      }
      tail.insert(tail.end(), part.begin(), part.end());
      if (tail.size() == kChunkSize) flush_tail(entry, tail);
    }
  }

  void keep_file(std::string_view name, int fd) override {
    if (std::ranges::find(index_.files, name, &KeptFile::name) != index_.files.end()) return;
    index_.files.push_back(keep_copy(kept_files_, place_, name, fd, written_.stored_bytes));
  }

  Written finish() override {
    for (std::size_t stream = 0; stream < tails_.size(); ++stream) {
      if (!tails_[stream].empty()) flush_tail(index_.streams[stream], tails_[stream]);
      written_.image_bytes += index_.streams[stream].size;
    }
    link_worthy_packs();
    for (StreamEntry& stream : index_.streams) copy_from_other_packs(stream);
    list_packs(own_.finish(table_.digests_of(kOwnPack)));

    CKPT_ASSERT(index_.packs.size() <= kMostPacks);
    const std::string encoded = encode(index_);
    if (!index_.files.empty()) sync_dir(kept_files_);
    replace_file(place_ + '/' + index_name(rank_), encoded);
    written_.stored_bytes += index_.packs[kOwnPack].file_size() + encoded.size();
    return written_;
  }

 private:
  void open_previous(const std::string& dir, const Checkpoint& previous) {
    if (previous.superseded || !previous.manifest || rank_ >= previous.manifest->job.ranks) return;
    try {
      previous_ = read_index(dir, *previous.manifest, rank_);
      for (const Pack& pack : previous_.packs) {
        // Mending serves a block that was sound when it was lent and is damaged by the time it is copied.
        PackReader reader(checkpoint_dir(dir, previous.id) + '/' + pack_name(rank_, pack.id), pack,
                          PackReader::OnDamage::Mend);
        table_.add_pack(static_cast<std::uint32_t>(old_.size() + 1), reader.digests());
        old_.emplace_back(std::move(reader));
      }
    } catch (const base::Error& damage) {
      base::warn("{}; the new checkpoint does not use it", damage.what());
    }
  }

  void flush_tail(StreamEntry& stream, std::vector<std::byte>& tail) {
    tail.resize(kChunkSize);
    extend(stream.extents, place(Chunk(tail)));
    tail.clear();
  }

  Extent place(Chunk chunk) {
    if (is_zero(chunk)) return {Extent::kZeros, 0, 1};
    const Digest key = digest(chunk);
    if (const auto found = table_.find(key); found && (found->pack == kOwnPack || borrow(*found))) {
      return {found->pack, found->chunk, 1};
    }
    table_.add(kOwnPack, key);
    return {kOwnPack, own_.add(chunk), 1};
  }

  bool borrow(ChunkTable::Place place) {
    OldPack& pack = old_[place.pack - 1];
    if (!pack.can_lend(place.chunk / kChunksPerBlock)) return false;
    if (!pack.used[place.chunk]) ++pack.used_count;
    pack.used[place.chunk] = true;
    return true;
  }

  // Afterwards exactly the linked packs are lending. Each is at least half in use, which bounds the space
  // that a checkpoint holds at twice its contents, and is sound in every byte.
  void link_worthy_packs() {
    std::vector<OldPack*> worthy;
    std::uint64_t shared = 0;
    for (OldPack& pack : old_) {
      pack.lending = pack.lending && pack.used_count > 0 && 2 * pack.used_count >= pack.reader.pack().chunks;
      if (!pack.lending) continue;
      worthy.push_back(&pack);
      shared += pack.used_bytes();
    }
    std::ranges::sort(worthy, std::greater(), &OldPack::used_bytes);
    std::size_t linked = 0;
    for (OldPack* pack : worthy) {
      const std::string name = place_ + '/' + pack_name(rank_, pack->reader.pack().id);
      pack->lending = shared >= kLeastSharedBytes && linked + 1 < kMostPacks && pack->is_sound() &&
                      ::link(pack->reader.path().c_str(), name.c_str()) == 0;
      linked += pack->lending ? 1 : 0;
    }
  }

  void copy_from_other_packs(StreamEntry& stream) {
    std::vector<Extent> extents;
    for (const Extent& extent : stream.extents) {
      if (extent.pack == Extent::kZeros || extent.pack == kOwnPack || old_[extent.pack - 1].lending) {
        extend(extents, extent);
        continue;
      }
      for (std::uint32_t chunk = extent.first; chunk < extent.first + extent.chunks; ++chunk) {
        extend(extents, place(old_[extent.pack - 1].reader.plain_chunk(chunk)));
      }
    }
    stream.extents = std::move(extents);
  }

  void list_packs(Pack own) {
    std::vector<std::uint32_t> position{kOwnPack};
    index_.packs.push_back(std::move(own));
    for (const OldPack& pack : old_) {
      position.push_back(static_cast<std::uint32_t>(index_.packs.size()));
      if (pack.lending) index_.packs.push_back(pack.reader.pack());
    }
    for (StreamEntry& stream : index_.streams) {
      for (Extent& extent : stream.extents) {
        if (extent.pack != Extent::kZeros) extent.pack = position[extent.pack];
      }
    }
  }

  std::string place_;
  int rank_;
  Index index_;
  std::string kept_files_;
  PackWriter own_;
  Index previous_;
  std::vector<OldPack> old_;
  ChunkTable table_;
  std::vector<std::vector<std::byte>> tails_;  // each stream's incomplete chunk
  Written written_;
};

}  // namespace

std::unique_ptr<RankWriter> DirectoryStore::write_rank(const RankPart& part, base::Compression compression) {
  return std::make_unique<IndexingWriter>(dir_, part, compression, restart_candidates());
}

}  // namespace store

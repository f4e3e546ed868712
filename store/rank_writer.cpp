#include "store/rank_writer.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/log.hpp"
#include "store/catalog.hpp"
#include "store/chunk_table.hpp"
#include "store/disk.hpp"
#include "store/kept_files.hpp"
#include "store/pack.hpp"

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

std::uint64_t current_run(const std::string& dir) {
  const std::optional<JobRecord> job = read_job_record(dir);
  if (!job) {
    base::fail("{} is missing or damaged: CKPT_DIR must be on a file system that all hosts share",
               job_file(dir, kRecordName));
  }
  return job->run;
}

}  // namespace

class RankWriter::State {
 public:
  State(const std::string& dir, CheckpointId id, int rank, base::Compression compression)
      : place_(partial_dir(dir, id)),
        rank_(rank),
        index_{current_run(dir), id, static_cast<std::uint32_t>(rank), {}, {}, {}},
        blobs_(blob_dir(dir, index_.run)),
        own_(place_ + '/' + pack_name(rank, id), id, compression) {
    open_previous(dir);
  }

  void spare_cache() { own_.spare_cache(); }

  Stream open(std::string_view name) {
    if (std::ranges::find(index_.streams, name, &StreamEntry::name) != index_.streams.end()) {
      base::fail("the stream {} is written twice", name);
    }
    index_.streams.push_back({std::string(name), 0, {}});
    tails_.emplace_back();
    return static_cast<Stream>(tails_.size() - 1);
  }

  void append(Stream stream, std::span<const std::byte> bytes) {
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

  void keep_file(std::string_view name, int fd) {
    if (std::ranges::find(index_.files, name, &KeptFile::name) != index_.files.end()) return;
    index_.files.push_back(keep_copy(blobs_, place_, name, fd, written_.stored_bytes));
  }

  Written finish() {
    for (std::size_t stream = 0; stream < tails_.size(); ++stream) {
      if (!tails_[stream].empty()) flush_tail(index_.streams[stream], tails_[stream]);
      written_.image_bytes += index_.streams[stream].size;
    }
    link_worthy_packs();
    for (StreamEntry& stream : index_.streams) copy_from_other_packs(stream);
    list_packs(own_.finish(table_.digests_of(kOwnPack)));

    const std::string encoded = encode(index_);
    if (!index_.files.empty()) sync_dir(blobs_);
    replace_file(place_ + '/' + index_name(rank_), encoded);
    written_.stored_bytes += index_.packs[kOwnPack].file_size() + encoded.size();
    return written_;
  }

 private:
  void open_previous(const std::string& dir) {
    const std::vector<Checkpoint> candidates = restart_candidates(dir);
    if (candidates.empty()) return;
    const Checkpoint& previous = candidates.front();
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
  std::string blobs_;
  PackWriter own_;
  Index previous_;
  std::vector<OldPack> old_;
  ChunkTable table_;
  std::vector<std::vector<std::byte>> tails_;  // each stream's incomplete chunk
  Written written_;
};

RankWriter::RankWriter(const std::string& dir, CheckpointId id, int rank, base::Compression compression)
    : state_(std::make_unique<State>(dir, id, rank, compression)) {}

RankWriter::~RankWriter() = default;

void RankWriter::spare_cache() { state_->spare_cache(); }

RankWriter::Stream RankWriter::open(std::string_view name) { return state_->open(name); }

void RankWriter::append(Stream stream, std::span<const std::byte> bytes) { state_->append(stream, bytes); }

void RankWriter::put(std::string_view name, std::string_view contents) {
  append(open(name), std::as_bytes(std::span(contents)));
}

void RankWriter::keep_file(std::string_view name, int fd) { state_->keep_file(name, fd); }

Written RankWriter::finish() { return state_->finish(); }

}  // namespace store

#include "store/rank_reader.hpp"

#include <algorithm>
#include <cstring>

#include "store/disk.hpp"
#include "store/kept_files.hpp"
#include "store/pack.hpp"

namespace store {

class RankReader::State {
 public:
  State(const std::string& dir, const Manifest& manifest, int rank)
      : index(read_index(dir, manifest, rank)), blobs(blob_dir(dir, index.run)) {
    const std::string place = checkpoint_dir(dir, manifest.id);
    require_private(place);
    for (const Pack& pack : index.packs) {
      packs_.emplace_back(place + '/' + pack_name(rank, pack.id), pack,
                          pack.id == index.id ? PackReader::OnDamage::Throw : PackReader::OnDamage::Mend);
    }
    for (const StreamEntry& stream : index.streams) {
      std::vector<std::uint64_t>& ends = extent_ends_.emplace_back();
      std::uint64_t end = 0;
      for (const Extent& extent : stream.extents) ends.push_back(end += extent.chunks * kChunkSize);
    }
  }

  const StreamEntry* find(std::string_view name) const {
    const auto stream = std::ranges::find(index.streams, name, &StreamEntry::name);
    return stream == index.streams.end() ? nullptr : &*stream;
  }

  void read(std::string_view name, std::uint64_t offset, std::uint64_t length, const Sink& sink) {
    const StreamEntry* stream = find(name);
    if (stream == nullptr || offset > stream->size || length > stream->size - offset) {
      throw Damaged(
          fmt::format("rank {} of checkpoint {} lacks all or part of {}", index.rank, index.id, name));
    }
    const std::vector<std::uint64_t>& ends =
        extent_ends_[static_cast<std::size_t>(stream - index.streams.data())];
    auto at = static_cast<std::size_t>(std::ranges::upper_bound(ends, offset) - ends.begin());
    for (const std::uint64_t stop = offset + length; offset < stop;) {
      const Extent& extent = stream->extents[at];
      const std::span<const std::byte> bytes = bytes_at(extent, offset - (at == 0 ? 0 : ends[at - 1]));
      const std::size_t size = std::min(bytes.size(), std::min(stop, ends[at]) - offset);
      sink(bytes.first(size));
      offset += size;
      if (offset == ends[at]) ++at;
    }
  }

  void check(const Progress& progress) {
    std::uint64_t total = 0;
    for (const Pack& pack : index.packs) total += pack.file_size();
    std::uint64_t done = 0;
    const auto advance = [&](std::uint64_t bytes) {
      if (progress) progress(done += bytes, total);
    };
    for (std::uint32_t position = 0; position < packs_.size(); ++position) {
      PackReader& reader = packs_[position];
      const std::vector<Piece> damaged = reader.damaged_pieces(advance);
      if (damaged.empty()) continue;
      if (reader.pack().id == index.id) throw reader.damage_at(damaged.front());
      mend_used_blocks(position);
    }
  }

  const Index index;
  const std::string blobs;

 private:
  // From `offset` within the extent to the end of a block, which may lie beyond the extent's.
  std::span<const std::byte> bytes_at(const Extent& extent, std::uint64_t offset) {
    if (extent.pack == Extent::kZeros) {
      zeros_.resize(kBlockSize);
      return zeros_;
    }
    const std::uint64_t in_pack = extent.first * kChunkSize + offset;
    return packs_[extent.pack].plain_block(in_pack / kBlockSize).subspan(in_pack % kBlockSize);
  }

  void mend_used_blocks(std::uint32_t position) {
    std::vector<bool> used(index.packs[position].blocks.size());
    for (const StreamEntry& stream : index.streams) {
      for (const Extent& extent : stream.extents) {
        if (extent.pack != position) continue;
        std::fill(used.begin() + extent.first / kChunksPerBlock,
                  used.begin() + (extent.first + extent.chunks - 1) / kChunksPerBlock + 1, true);
      }
    }
    for (std::size_t block = 0; block < used.size(); ++block) {
      if (used[block]) packs_[position].check_block(block);
    }
  }

  std::vector<PackReader> packs_;
  std::vector<std::vector<std::uint64_t>> extent_ends_;  // by stream, as offsets in it
  std::vector<std::byte> zeros_;
};

RankReader::RankReader(const std::string& dir, const Manifest& manifest, int rank)
    : state_(std::make_unique<State>(dir, manifest, rank)) {}

RankReader::~RankReader() = default;

std::vector<std::string> RankReader::streams() const {
  std::vector<std::string> names;
  for (const StreamEntry& stream : state_->index.streams) names.push_back(stream.name);
  return names;
}

std::optional<std::uint64_t> RankReader::size(std::string_view name) const {
  const StreamEntry* stream = state_->find(name);
  if (stream == nullptr) return std::nullopt;
  return stream->size;
}

void RankReader::read(std::string_view name, std::uint64_t offset, std::uint64_t length, const Sink& sink) {
  state_->read(name, offset, length, sink);
}

void RankReader::read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) {
  read(name, offset, into.size(), [&into](std::span<const std::byte> bytes) {
    std::memcpy(into.data(), bytes.data(), bytes.size());
    into = into.subspan(bytes.size());
  });
}

std::string RankReader::get(std::string_view name) {
  std::string contents(size(name).value_or(0), '\0');
  read(name, 0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

void RankReader::check(const Progress& progress) { state_->check(progress); }

std::string RankReader::kept_file(std::string_view name) const {
  const Index& index = state_->index;
  const auto file = std::ranges::find(index.files, name, &KeptFile::name);
  if (file == index.files.end())
    throw Damaged(fmt::format("checkpoint {} has no copy of {}", index.id, name));
  check_kept(state_->blobs, *file);
  return kept_path(state_->blobs, *file);
}

}  // namespace store

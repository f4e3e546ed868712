#include "store/index.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace store {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");
static_assert(sizeof(Piece) == 24 && sizeof(Extent) == 12 && sizeof(Digest) == 16);

constexpr std::string_view kMagic = "CKPTIDX\n";

void require(bool holds, const char* otherwise) {
  if (!holds) throw Damaged(otherwise);
}

class Encoder {
 public:
  template <class... Plain>
  void fields(const Plain&... values) {
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  }

  template <class Items>
  void array(const Items& items) {
    fields(static_cast<std::uint32_t>(items.size()));
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(items[0]));
  }

  template <class Item, class Each>
  void list(const std::vector<Item>& items, Each each) {
    fields(static_cast<std::uint32_t>(items.size()));
    for (const Item& item : items) each(item);
  }

  std::string bytes{kMagic};
};

// Allocates only for bytes that are there, whatever the counts claim.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest(bytes) {}

  template <class... Plain>
  void fields(Plain&... values) {
    (std::memcpy(&values, take(sizeof values).data(), sizeof values), ...);
  }

  template <class Items>
  void array(Items& items) {
    const std::string_view bytes = take(count() * sizeof(items[0]));
    items.resize(bytes.size() / sizeof(items[0]));
    bytes.copy(reinterpret_cast<char*>(items.data()), bytes.size());
  }

  template <class Item, class Each>
  void list(std::vector<Item>& items, Each each) {
    for (std::size_t left = count(); left > 0; --left) each(items.emplace_back());
  }

  std::string_view rest;

 private:
  std::string_view take(std::size_t size) {
    require(size <= rest.size(), "it is cut short");
    rest.remove_prefix(size);
    return {rest.data() - size, size};
  }

  std::size_t count() {
    std::uint32_t value = 0;
    fields(value);
    return value;
  }
};

// The one description of the encoding, for both directions.
template <class Codec, class AnIndex>
void transcribe(Codec& codec, AnIndex& index) {
  codec.fields(index.rank, index.run, index.id);
  codec.list(index.packs, [&](auto& pack) {
    codec.fields(pack.id, pack.chunks, pack.digests);
    codec.array(pack.blocks);
    codec.array(pack.parity);
  });
  codec.list(index.streams, [&](auto& stream) {
    codec.array(stream.name);
    codec.fields(stream.size);
    codec.array(stream.extents);
  });
  codec.list(index.files, [&](auto& file) {
    codec.array(file.name);
    codec.fields(file.key, file.checksum);
  });
}

std::uint64_t groups_of(std::uint64_t size, std::uint64_t count) {
  return count / size + (count % size != 0 ? 1 : 0);
}

// The pieces must tile the file: each group's blocks, then its parity, and last the digests.
void validate(const Pack& pack) {
  require(pack.blocks.size() == groups_of(kChunksPerBlock, pack.chunks) &&
              pack.parity.size() == groups_of(kBlocksPerParity, pack.blocks.size()),
          "a pack has the wrong number of blocks");
  std::uint64_t end = 0;
  const auto follow = [&end](const Piece& piece, std::uint64_t least, std::uint64_t most) {
    require(piece.offset == end && piece.size >= least && piece.size <= most, "a block is out of place");
    end += piece.size;
  };
  for (std::size_t block = 0; block < pack.blocks.size(); ++block) {
    follow(pack.blocks[block], 1, pack.plain_size(block));
    if ((block + 1) % kBlocksPerParity == 0 || block + 1 == pack.blocks.size()) {
      follow(pack.parity[block / kBlocksPerParity], 1, kBlockSize);
    }
  }
  const std::uint64_t digests_size = std::min(pack.chunks, kMostDigests) * sizeof(Digest);
  follow(pack.digests, digests_size, digests_size);
}

void validate(const StreamEntry& stream, const std::vector<Pack>& packs) {
  std::uint64_t chunks = 0;
  for (const Extent& extent : stream.extents) {
    const bool stored = extent.pack < packs.size() &&
                        std::uint64_t{extent.first} + extent.chunks <= packs[extent.pack].chunks;
    require(extent.chunks > 0 && (stored || extent.pack == Extent::kZeros), "an extent is out of range");
    chunks += extent.chunks;
  }
  require(stream.size <= INT64_MAX && chunks == groups_of(kChunkSize, stream.size),
          "a stream has the wrong size");
}

}  // namespace

std::size_t Pack::plain_size(std::size_t block) const {
  return std::min<std::size_t>(kChunksPerBlock, chunks - block * kChunksPerBlock) * kChunkSize;
}

std::string encode(const Index& index) {
  Encoder encoder;
  encoder.fields(kFormatVersion);
  transcribe(encoder, index);
  encoder.fields(checksum(encoder.bytes));
  if (encoder.bytes.size() > kLargestIndex) base::fail("the chunk index exceeds {} bytes", kLargestIndex);
  return std::move(encoder.bytes);
}

Index decode_index(std::string_view bytes) {
  std::uint32_t format = 0;
  std::uint64_t sum = 0;
  require(bytes.starts_with(kMagic) && bytes.size() >= kMagic.size() + sizeof format + sizeof sum &&
              bytes.size() <= kLargestIndex,
          "it is not a chunk index");
  const std::string_view body = bytes.substr(0, bytes.size() - sizeof sum);
  Decoder decoder(body.substr(kMagic.size()));
  decoder.fields(format);
  require_known_format(format);
  Decoder(bytes.substr(body.size())).fields(sum);
  require(sum == checksum(body), "its checksum does not match");

  Index index;
  transcribe(decoder, index);
  require(decoder.rest.empty(), "it has bytes to spare");
  require(index.packs.size() <= kMostPacks, "it has too many packs");
  for (const Pack& pack : index.packs) validate(pack);
  for (const StreamEntry& stream : index.streams) validate(stream, index.packs);
  return index;
}

Index read_index(const std::string& dir, const Manifest& manifest, int rank) {
  const std::string path = checkpoint_dir(dir, manifest.id) + '/' + index_name(rank);
  try {
    const std::optional<std::string> bytes = read_whole(path, kLargestIndex);
    if (!bytes) throw Damaged("it is missing");
    Index index = decode_index(*bytes);
    require(index.run == manifest.job.run && index.id == manifest.id &&
                index.rank == static_cast<std::uint32_t>(rank),
            "it belongs to another rank, checkpoint or job");
    return index;
  } catch (const base::Error& error) {
    throw Damaged(fmt::format("{} is damaged or unreadable: {}", path, error.what()));
  }
}

}  // namespace store

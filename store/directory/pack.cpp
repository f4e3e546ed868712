#include "store/directory/pack.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace store {
namespace {

constexpr int kZstdLevel = 1;
// zstd is slower than a good disk, so `auto` wants a block to lose a quarter of its size. After a block that
// did not, it leaves twice as many untried as the time before.
constexpr std::size_t kQuartersKept = 3;
constexpr unsigned kLongestSkip = 64;
constexpr std::size_t kCachedBlocks = 8;

// Lengthens `sum` with zeros if need be.
void xor_into(std::vector<std::byte>& sum, std::span<const std::byte> bytes) {
  using Lane = std::uint64_t __attribute__((vector_size(16), aligned(1), may_alias));
  sum.resize(std::max(sum.size(), bytes.size()));
  auto* to = reinterpret_cast<Lane*>(sum.data());
  const auto* from = reinterpret_cast<const Lane*>(bytes.data());
  const std::size_t lanes = bytes.size() / sizeof(Lane);
  for (std::size_t lane = 0; lane < lanes; ++lane) to[lane] ^= from[lane];
  for (std::size_t at = lanes * sizeof(Lane); at < bytes.size(); ++at) sum[at] ^= bytes[at];
}

}  // namespace

PackWriter::PackWriter(std::string path, CheckpointId id, base::Compression compression)
    : path_(std::move(path)),
      file_(create_private_file(path_)),
      compression_(compression),
      zstd_(ZSTD_createCCtx(), ZSTD_freeCCtx),
      compressed_(ZSTD_compressBound(kBlockSize)) {
  if (!zstd_) throw std::bad_alloc();
  pack_.id = id;
  block_.reserve(kBlockSize);
}

std::uint32_t PackWriter::add(Chunk chunk) {
  if (pack_.chunks == UINT32_MAX) base::fail("{} would exceed the format's limit of 16 TiB", path_);
  block_.insert(block_.end(), chunk.begin(), chunk.end());
  if (block_.size() == kBlockSize) flush_block();
  return pack_.chunks++;
}

std::span<const std::byte> PackWriter::shrink(std::span<const std::byte> plain) {
  if (compression_ == base::Compression::None) return plain;
  if (blocks_to_skip_ > 0) {
    --blocks_to_skip_;
    return plain;
  }
  const std::size_t size = ZSTD_compressCCtx(zstd_.get(), compressed_.data(), compressed_.size(),
                                             plain.data(), plain.size(), kZstdLevel);
  const bool shorter = ZSTD_isError(size) == 0 && size < plain.size();
  if (shorter && size <= plain.size() / 4 * kQuartersKept) {
    next_skip_ = 1;
  } else if (compression_ == base::Compression::Auto) {
    blocks_to_skip_ = next_skip_;
    next_skip_ = std::min(2 * next_skip_, kLongestSkip);
    return plain;
  }
  return shorter ? std::span<const std::byte>(compressed_).first(size) : plain;
}

Piece PackWriter::write(std::span<const std::byte> bytes) {
  write_to(file_.get(), bytes, path_);
  const Piece piece{size_, bytes.size(), checksum(bytes)};
  size_ += bytes.size();
  syncer_.grown_to(size_);
  return piece;
}

void PackWriter::flush_block() {
  const std::span<const std::byte> stored = shrink(block_);
  xor_into(parity_, stored);
  pack_.blocks.push_back(write(stored));
  block_.clear();
  if (pack_.blocks.size() % kBlocksPerParity == 0) flush_parity();
}

void PackWriter::flush_parity() {
  pack_.parity.push_back(write(parity_));
  parity_.clear();
}

Pack PackWriter::finish(std::span<const Digest> digests) {
  if (!block_.empty()) flush_block();
  if (!parity_.empty()) flush_parity();
  pack_.digests = write(std::as_bytes(digests));
  syncer_.finish();
  return std::move(pack_);
}

PackReader::PackReader(std::string path, const Pack& pack, OnDamage on_damage)
    : path_(std::move(path)),
      pack_(&pack),
      on_damage_(on_damage),
      zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      cache_(kCachedBlocks) {
  if (!zstd_) throw std::bad_alloc();
  if (const std::uint64_t size = through_outage([this] { return open_file(); }); size != pack.file_size()) {
    throw Damaged(fmt::format("{} is damaged: it has {} bytes, not {}", path_, size, pack.file_size()));
  }
}

std::uint64_t PackReader::open_file() {
  file_.reset(::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file_ && errno == ENOENT)
    throw Damaged(fmt::format("cannot open {}: {}", path_, base::errno_text(errno)));
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) fail_to_read(path_);
  return static_cast<std::uint64_t>(status.st_size);
}

bool PackReader::read(std::span<std::byte> bytes, std::uint64_t offset) {
  bool may_be_stale = false;
  return through_outage([&] {
    if (std::exchange(may_be_stale, true)) open_file();
    errno = 0;
    if (read_at(file_.get(), bytes, offset)) return true;
    if (errno != 0 && errno != EINTR) fail_to_read(path_);
    return false;
  });
}

bool PackReader::load(const Piece& piece, std::vector<std::byte>& into) {
  into.resize(piece.size);
  return read(into, piece.offset) && checksum(into) == piece.checksum;
}

bool PackReader::is_sound(const Piece& piece) { return load(piece, scratch_); }

std::vector<Digest> PackReader::digests() {
  std::vector<Digest> digests(pack_->digests.size / sizeof(Digest));
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(digests));
  if (!read(bytes, pack_->digests.offset) || checksum(bytes) != pack_->digests.checksum) {
    throw damage_at(pack_->digests);
  }
  return digests;
}

// A group's blocks and its parity sum to zero, so any one of them is the sum of the others.
bool PackReader::rebuild(const Piece& piece, std::vector<std::byte>& into) {
  const auto parity = std::ranges::lower_bound(pack_->parity, piece.offset, {}, &Piece::offset);
  if (parity == pack_->parity.end()) return false;
  const std::size_t first = static_cast<std::size_t>(parity - pack_->parity.begin()) * kBlocksPerParity;
  std::vector<Piece> group{*parity};
  for (std::size_t block = first; block < std::min(first + kBlocksPerParity, pack_->blocks.size()); ++block) {
    group.push_back(pack_->blocks[block]);
  }
  into.clear();
  std::vector<std::byte> bytes;
  for (const Piece& other : group) {
    if (other.offset == piece.offset) continue;
    if (!load(other, bytes)) return false;
    xor_into(into, bytes);
  }
  into.resize(piece.size);
  return checksum(into) == piece.checksum;
}

void PackReader::load_block(std::size_t block, std::vector<std::byte>& into) {
  const Piece& piece = pack_->blocks[block];
  if (load(piece, into)) return;
  if (on_damage_ == OnDamage::Throw || !rebuild(piece, into)) throw damage_at(piece);
  if (!std::exchange(warned_, true))
    base::warn("{}; it has been rebuilt from parity", damage_at(piece).what());
}

void PackReader::check_block(std::size_t block) { load_block(block, scratch_); }

std::span<const std::byte> PackReader::plain_block(std::size_t block) {
  auto cached = std::ranges::find(cache_, block, &Cached::block);
  if (cached == cache_.end()) {
    // Reading straight through reuses one buffer, which then stays in the processor's cache.
    if (block > 0) cached = std::ranges::find(cache_, block - 1, &Cached::block);
    if (cached == cache_.end()) cached = std::ranges::min_element(cache_, {}, &Cached::last_use);
    cached->block = SIZE_MAX;
    const std::size_t size = pack_->plain_size(block);
    const bool compressed = pack_->blocks[block].size < size;
    load_block(block, compressed ? scratch_ : cached->bytes);
    cached->bytes.resize(size);
    if (compressed && ZSTD_decompressDCtx(zstd_.get(), cached->bytes.data(), size, scratch_.data(),
                                          scratch_.size()) != size) {
      throw Damaged(fmt::format("{} is damaged: block {} cannot be decompressed", path_, block));
    }
    cached->block = block;
  }
  cached->last_use = ++uses_;
  return cached->bytes;
}

Chunk PackReader::plain_chunk(std::size_t chunk) {
  return plain_block(chunk / kChunksPerBlock)
      .subspan(chunk % kChunksPerBlock * kChunkSize)
      .first<kChunkSize>();
}

Damaged PackReader::damage_at(const Piece& piece) const {
  return Damaged{
      fmt::format("{} is damaged: the checksum of the block at byte {} does not match", path_, piece.offset)};
}

std::vector<Piece> PackReader::damaged_pieces(const std::function<void(std::uint64_t)>& advance) {
  std::vector<Piece> pieces{pack_->digests};
  pieces.insert(pieces.end(), pack_->blocks.begin(), pack_->blocks.end());
  pieces.insert(pieces.end(), pack_->parity.begin(), pack_->parity.end());
  std::ranges::sort(pieces, {}, &Piece::offset);
  std::erase_if(pieces, [&](const Piece& piece) {
    advance(piece.size);
    return is_sound(piece);
  });
  return pieces;
}

bool PackReader::repair(const Piece& piece) {
  std::vector<std::byte> bytes;
  if (piece.offset == pack_->digests.offset) {
    for (std::size_t chunk = 0; bytes.size() < piece.size; ++chunk) {
      const Digest value = digest(plain_chunk(chunk));
      const auto encoded = std::as_bytes(std::span(&value, 1));
      bytes.insert(bytes.end(), encoded.begin(), encoded.end());
    }
    if (checksum(bytes) != piece.checksum) return false;
  } else if (!rebuild(piece, bytes)) {
    return false;
  }
  const base::ScopedFd file(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file || ::lseek(file.get(), static_cast<off_t>(piece.offset), SEEK_SET) < 0) {
    base::fail_errno("cannot repair {}", path_);
  }
  write_to(file.get(), bytes, path_);
  sync_file(file.get(), path_);
  return true;
}

}  // namespace store

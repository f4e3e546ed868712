// A pack file: the chunks that one rank was the first to write in one checkpoint. Never changed afterwards,
// except to repair it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/scoped_fd.hpp"
#include "base/settings.hpp"
#include "store/checksum.hpp"
#include "store/directory/index.hpp"
#include "store/directory/syncer.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace store {

using Chunk = std::span<const std::byte, kChunkSize>;

// Throws base::Error.
class PackWriter {
 public:
  PackWriter(std::string path, CheckpointId id, base::Compression compression);

  void spare_cache() { syncer_.spare_cache(); }
  std::uint32_t add(Chunk chunk);  // returns its number
  Pack finish(std::span<const Digest> digests);

 private:
  std::span<const std::byte> shrink(std::span<const std::byte> plain);
  Piece write(std::span<const std::byte> bytes);
  void flush_block();
  void flush_parity();

  std::string path_;
  base::ScopedFd file_;
  base::Compression compression_;
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> zstd_;
  Pack pack_;
  std::vector<std::byte> block_;
  std::vector<std::byte> compressed_;
  std::vector<std::byte> parity_;
  std::uint64_t size_ = 0;
  Syncer syncer_{file_.get(), path_};
  unsigned blocks_to_skip_ = 0;
  unsigned next_skip_ = 1;
};

// Throws Damaged.
class PackReader {
 public:
  enum class OnDamage { Throw, Mend };

  // `pack` must outlive the reader.
  PackReader(std::string path, const Pack& pack, OnDamage on_damage);

  const Pack& pack() const { return *pack_; }
  const std::string& path() const { return path_; }

  bool is_sound(const Piece& piece);
  std::vector<Digest> digests();
  // Checks the stored bytes without decompressing them.
  void check_block(std::size_t block);
  // Valid until the next call. Recent blocks are cached.
  std::span<const std::byte> plain_block(std::size_t block);
  Chunk plain_chunk(std::size_t chunk);

  // The pieces that fail their checksums, among all that make up the file.
  std::vector<Piece> damaged_pieces(const std::function<void(std::uint64_t bytes)>& advance);
  Damaged damage_at(const Piece& piece) const;
  // Rewrites one of those in place. Returns false if what it would be rebuilt from is damaged too.
  bool repair(const Piece& piece);

 private:
  struct Cached {
    std::size_t block = SIZE_MAX;
    std::uint64_t last_use = 0;
    std::vector<std::byte> bytes;
  };

  // Returns the file's size.
  std::uint64_t open_file();
  // False at the end of the file. Throws Unreadable.
  bool read(std::span<std::byte> bytes, std::uint64_t offset);
  bool load(const Piece& piece, std::vector<std::byte>& into);
  bool rebuild(const Piece& piece, std::vector<std::byte>& into);
  void load_block(std::size_t block, std::vector<std::byte>& into);

  std::string path_;
  const Pack* pack_;
  OnDamage on_damage_;
  base::ScopedFd file_;
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::vector<std::byte> scratch_;
  std::vector<Cached> cache_;
  std::uint64_t uses_ = 0;
  bool warned_ = false;
};

}  // namespace store

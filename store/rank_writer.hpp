// Writes one rank's part of one checkpoint: named streams of bytes, and files kept once per job.
//
// Bytes pass once through checksum, de-duplication and compression. Streams are cut into chunks of one page,
// counted from the stream's start. Chunks of zeros are not stored, and a chunk that this checkpoint or the
// rank's previous one already has is not stored again. The older file is then hard-linked into this
// checkpoint, so deleting any checkpoint leaves the others whole, and it is read back first, so a new
// checkpoint never leans on damaged bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/settings.hpp"
#include "store/layout.hpp"

namespace store {

struct Written {
  std::uint64_t stored_bytes = 0;
  std::uint64_t image_bytes = 0;
};

// Everything throws base::Error. For one thread at a time.
class RankWriter {
 public:
  enum class Stream : std::uint32_t {};

  // `id` comes from Job::begin().
  RankWriter(const std::string& dir, CheckpointId id, int rank, base::Compression compression);
  ~RankWriter();

  // Any number may be open, and their appends may interleave. There is nothing to close.
  // Has what is on the disk leave the page cache, for a job that runs on. Using the same pages over and over
  // costs half the processor time, and pushes out none of the job's files.
  void spare_cache();

  Stream open(std::string_view name);
  // Pieces may have any size; multiples of 4 KiB, around 256 KiB, are the fastest.
  void append(Stream stream, std::span<const std::byte> bytes);
  // A whole small stream.
  void put(std::string_view name, std::string_view contents);

  // Keeps a copy of the regular file open at `fd`, for the owner only, under `name` (its path, say).
  // All ranks and checkpoints of a run share one copy for as long as name, size and time of change are equal.
  void keep_file(std::string_view name, int fd);

  // Writes the index and syncs all. Without this call the rank's part does not exist.
  Written finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace store

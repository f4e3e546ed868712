// Reads one rank's part of a checkpoint. No byte is handed out before its checksum has matched.
//
// Damage throws Damaged, and the caller falls back to an older checkpoint.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/records.hpp"
#include "store/manifest.hpp"

namespace store {

// A read of less than this may cost as much.
inline constexpr std::size_t kBlockSize = std::size_t{256} << 10;

// Made by Store::read_rank(). For one thread at a time.
class RankReader {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;

  RankReader() = default;
  RankReader(const RankReader&) = delete;
  RankReader& operator=(const RankReader&) = delete;
  virtual ~RankReader() = default;

  virtual std::vector<std::string> streams() const = 0;  // in the order of their opening
  virtual std::optional<std::uint64_t> size(std::string_view name) const = 0;  // nothing without the stream

  // Hands `sink` a range of a stream, in order, in pieces that are valid until it returns.
  virtual void read(std::string_view name, std::uint64_t offset, std::uint64_t length, const Sink& sink) = 0;
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into);
  std::string get(std::string_view name);  // a whole small stream
  base::Records records();                 // what RankWriter::put_records() was given

  // For a caller that reads each byte once. What it has read leaves the page cache, whose pages are used
  // again.
  virtual void spare_cache() = 0;

  // Checks everything that read() could need.
  virtual void check() = 0;

  // The path of the copy that RankWriter::keep_file() made, checked in full by this call.
  virtual std::string kept_file(std::string_view name) const = 0;
};

}  // namespace store

// Reads one rank's part of a committed checkpoint. No byte is handed out before its checksum has matched.
//
// Damage throws Damaged, and the caller falls back to an older checkpoint. That is no help against damage in
// a block shared with the older one, so such a block is rebuilt from parity instead, with a warning.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/manifest.hpp"

namespace store {

// For one thread at a time.
class RankReader {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;
  using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

  // Checks the index, and that every file is there at its full size.
  RankReader(const std::string& dir, const Manifest& manifest, int rank);
  ~RankReader();

  std::vector<std::string> streams() const;                        // in the order of their opening
  std::optional<std::uint64_t> size(std::string_view name) const;  // nothing if there is no such stream

  // Hands `sink` a range of a stream, in order, in pieces that are valid until it returns.
  void read(std::string_view name, std::uint64_t offset, std::uint64_t length, const Sink& sink);
  void read(std::string_view name, std::uint64_t offset, std::span<std::byte> into);
  std::string get(std::string_view name);  // a whole small stream

  // Checks, without decompressing, everything that read() could need.
  void check(const Progress& progress = {});

  // The path of the copy that RankWriter::keep_file made, checked in full by this call.
  std::string kept_file(std::string_view name) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace store

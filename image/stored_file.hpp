// One carried file, link or directory in a rank's image.
#pragma once

#include <functional>
#include <string>

#include "journal/set_aside.hpp"
#include "store/file_use.hpp"
#include "store/rank_reader.hpp"

namespace image {

// Everything throws store::Damaged or base::Error.
class StoredFile {
 public:
  // `target` is where UsedFile::target leads today.
  StoredFile(store::RankReader& reader, const store::UsedFile& file, std::string target)
      : reader_(reader), file_(file), target_(std::move(target)) {}

  void check() const;

  // Whether `path` has the contents. Lines may follow them in a file that others can append to.
  bool is_at(const std::string& path) const;

  // Only an output of the rank replaces what is there. A directory is left writable, for set_mode_and_times()
  // to finish.
  void put_at(const std::string& path, journal::SetAside& aside) const;

 private:
  using Sink = std::function<void(std::uint64_t offset, std::span<const std::byte> bytes)>;

  void read(const Sink& sink) const;
  bool has_contents_of(int fd) const;
  void make(const std::string& path) const;

  store::RankReader& reader_;
  const store::UsedFile& file_;
  std::string target_;
};

// As far as it is allowed to.
void set_mode_and_times(const store::UsedFile& file, const std::string& path);

}  // namespace image

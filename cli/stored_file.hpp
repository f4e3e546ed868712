// One carried file, link or directory in a rank's image.
#pragma once

#include <string>

#include "process/files/set_aside.hpp"
#include "store/file_use.hpp"
#include "store/rank_reader.hpp"

namespace cli {

// Everything throws store::Damaged or base::Error.
class StoredFile {
 public:
  StoredFile(store::RankReader& reader, const store::UsedFile& file) : reader_(reader), file_(file) {}

  void check() const;

  // Whether `path` has the contents. Lines may follow them in a file that others can append to.
  bool is_at(const std::string& path) const;

  // `target` is today's UsedFile::target. A directory is left writable, for set_mode_and_times() to finish.
  void put_at(const std::string& path, const std::string& target, process::files::SetAside& aside) const;

 private:
  using Sink = std::function<void(std::uint64_t offset, std::span<const std::byte> bytes)>;

  void read(const Sink& sink) const;
  bool has_contents_of(int fd) const;
  void make(const std::string& path, const std::string& target) const;

  store::RankReader& reader_;
  const store::UsedFile& file_;
};

// As far as it is allowed to.
void set_mode_and_times(const store::UsedFile& file, const std::string& path);

}  // namespace cli

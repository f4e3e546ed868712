// A rank's record of the files that it needs at a restart.
//
// The rank lists them at the cut. The image writer adds checksums and stores the contents of those that are
// carried, and the shepherd compares the list with the present.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/records.hpp"

namespace store {

// What an application has done with a file, and where it lies. Stored, so the values stay.
enum class Trait : std::uint32_t {
  Made = 1 << 0,
  Written = 1 << 1,
  Appended = 1 << 2,  // the last write was an append, as to a table that other jobs add to
  Reread = 1 << 3,    // opened for reading more than once since it was last written
  Held = 1 << 4,      // open or mapped at the cut
  HeldToWrite = 1 << 5,
  MappedToWrite = 1 << 6,  // so it changes unseen, and the image has what the mapping held
  Unexamined = 1 << 7,     // not changed since the cut before, so the image writer looks at it
  Local = 1 << 8,          // in a temporary directory, or on a host's own disk
  HostOnly = 1 << 9,       // and other hosts cannot see it
  Carried = 1 << 10,       // part of the image
  Private = 1 << 11,       // carried, and where no other job writes, so no journal covers its contents
  SeenToChange = 1 << 12,  // between two readings, by somebody else
  Kept = 1 << 13,       // an open file of the system's, of which the store has a copy in case of an upgrade
  Revisited = 1 << 14,  // reread over time, and not just by a library that first looks at its format
};

struct Span {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct UsedFile {
  std::string path;
  std::uint32_t traits = 0;
  std::uint32_t mode = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t accessed = 0;  // times are in nanoseconds
  std::int64_t modified = 0;
  std::int64_t changed = 0;
  std::uint64_t checksum = 0;  // 0 if there is none
  std::string target{};        // a symbolic link's; for a regular file, the carried one that it is a link to
  std::string appended{};      // the start of one of the job's last appends; empty if none is known
  std::uint64_t place = 0;     // of the contents: in FileUse::copies at the cut, later in the image
  std::vector<Span> data{};    // the parts that are in the image, one after the other; the rest is holes

  template <class... Traits>
  bool is(Traits... any) const {
    return (traits & (static_cast<std::uint32_t>(any) | ...)) != 0;
  }
  void set(Trait trait, bool holds = true);
  bool is_output() const { return is(Trait::Made, Trait::Written); }
  bool has_contents() const { return is(Trait::Carried) && S_ISREG(mode) && size > 0 && target.empty(); }

  void take_status(const struct stat& status);
  bool is_untouched(const struct stat& now) const;
};

struct FileUse {
  std::string host;
  std::string checkpoint_dir;
  std::string launch_dir;
  std::vector<std::string> temporary_dirs;  // as base::temporary_dirs() gives them
  std::int64_t started = 0;                 // the job's first launch
  std::int64_t cut = 0;
  std::string copies;           // a file with the carried contents; empty if the originals stay as they are
  std::vector<UsedFile> files;  // by path, so a directory comes before what is in it

  const UsedFile* find(const std::string& path) const;
};

std::int64_t nanoseconds(const timespec& time);

void put_file_use(base::Records& records, const FileUse& use);
// Nothing if the rank's library kept no such record. Throws Damaged.
std::optional<FileUse> file_use_in(const base::Records& records);

// The parts of `whole` in the file at `fd` that are not holes. Moves the offset of `fd`.
std::vector<Span> data_spans(int fd, Span whole);

}  // namespace store

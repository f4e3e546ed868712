// The process's shared mappings as the kernel lists them, and where each came from.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/paths.hpp"
#include "process/process.hpp"

namespace files {

// A shared mapping, with the file behind it.
struct Area {
  base::Range range;
  int protection = 0;
  std::uint64_t offset = 0;
  base::FileId file;  // of a System V segment, the inode is its id
  std::string path;   // or what the kernel shows instead

  bool is_anonymous() const;
  bool is_system_v() const { return path.starts_with("/SYSV"); }
};

std::vector<Area> shared_areas();
Area area_at(std::uintptr_t address);  // throws base::Error if there is none

// What the interposer knew when a shared mapping was made.
struct Origin {
  enum class Kind {
    Foreign,  // MPI's or our own
    Anonymous,
    File,
    SystemV,
    Service,  // a name service's cache: see services.hpp
    Device,
  };

  Kind kind = Kind::Foreign;
  std::uintptr_t end = 0;
  base::FileId file{};  // as fstat gives it; zero if it is not known
  std::int64_t born = 0;
  bool may_write = false;
  std::string name{};  // a semaphore's path, which the kernel may not show; for a device, words for a message

  // False if the mapping has gone, and a call that no interposer saw has made `area` in its place.
  bool fits(const Area& area) const;
};

// Unmapping is not watched: a later mapping replaces the entry.
class Origins {
 public:
  void set(std::uintptr_t start, const Origin& origin);
  const Origin* at(std::uintptr_t address) const;
  // Where the origin of `address` ends, or else the next one starts.
  std::uintptr_t next_change(std::uintptr_t address) const;
  const Origin* of(const Area& area) const;  // null unless it fits

 private:
  std::map<std::uintptr_t, Origin> origins_;
};

}  // namespace files

// What the interposers do around libc's calls.
//
// Invariant: no cut falls between a record and the change that it is for, or the change would be missing from
// the next journal. So the thread is not parked while one of these objects lives, unless the call may block.
//
// They keep errno, throw nothing, and do nothing for MPI's own files or while checkpointing is off.
#pragma once

#include <fcntl.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "process/files/caller.hpp"
#include "process/files/journal.hpp"
#include "process/files/owners.hpp"
#include "process/files/present_path.hpp"

namespace process::files {

struct Place {
  int directory = AT_FDCWD;
  const char* path = nullptr;
};

inline constexpr std::int64_t kAtPosition = -1;

// Around a call that overwrites or cuts off `size` bytes at `offset`, or may make the file longer.
class Writing {
 public:
  Writing(int fd, std::int64_t offset, std::uint64_t size, Pause pause = Pause::IfWanted) {
    if (Watch* watch = watch_of(fd)) record(*watch, fd, offset, size, pause);
  }

 private:
  void record(Watch& watch, int fd, std::int64_t offset, std::uint64_t size, Pause pause);

  std::optional<Unparkable> unparkable_;
};

// As above, for calls that O_APPEND has no effect on.
class Reshaping {
 public:
  Reshaping(int fd, Extent extent);
  Reshaping(const char* path, Extent extent);

 private:
  std::optional<Unparkable> unparkable_;
};

class Opening {
 public:
  Opening(Place place, int flags);
  // For a new file whose name libc chooses.
  Opening();

  int done(int fd);

 private:
  enum class Found { NotLookedFor, Nothing, File };

  void prepare(Place place);
  void note_written(int fd, const Status& status) const;

  int flags_;
  Owner owner_;
  const char* path_ = nullptr;
  bool recorded_ = false;  // changes through this descriptor go into the journal
  bool is_named_input_ = false;
  Found found_ = Found::NotLookedFor;
  std::optional<Unparkable> unparkable_;
};

// Around a call that makes, removes or renames a directory entry.
class Naming {
 public:
  enum class Change { Make, MakeDirectory, Remove, Rename, Exchange };

  Naming(Change change, Place place, Place other = {});

  int done(int result);  // 0 is success

 private:
  Change change_;
  std::optional<Unparkable> unparkable_;
  std::string path_;  // empty if this call does not concern us
  std::string other_;
  bool must_confirm_ = false;
};

// After a directory has been made under a name that libc chose.
void note_made(const char* path);

void flags_changed(int fd);

// Before another program is started, whose changes to files no journal sees.
void note_program(const char* command);

}  // namespace process::files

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

#include "process/files/journal.hpp"
#include "process/files/owners.hpp"
#include "process/identity.hpp"
#include "process/thread_state.hpp"

namespace process::files {

// Whether the thread may take part in a checkpoint when the call is over. One that does little but write
// would hardly ever be caught between two calls.
enum class Pause { IfWanted, Never };

class Unparkable {
 public:
  explicit Unparkable(Pause pause = Pause::IfWanted) : before_(where), pause_(pause) {
    set_where(Where::InsideMpi);
  }
  Unparkable(const Unparkable&) = delete;
  Unparkable& operator=(const Unparkable&) = delete;
  ~Unparkable();

 private:
  Where before_;
  Pause pause_;
};

// A path as the application gave it, led to where the file is after restarts: see CKPT_PATH_MAP and
// translate_proc_path().
class PresentPath {
 public:
  explicit PresentPath(const char* given);
  PresentPath(const PresentPath&) = delete;
  PresentPath& operator=(const PresentPath&) = delete;

  const char* get() const { return path_; }

 private:
  ProcPath in_proc_;
  std::string moved_;
  const char* path_;
};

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

// Label descriptors that no path leads to. Each returns its first argument.
int made_descriptor(int fd, std::uint64_t detail = 0);
int made_pair(int result, const int* ends);
int duplicated(int to, int from);
void flags_changed(int fd);

// Around an mmap with MAP_SHARED.
class Mapped {
 public:
  Mapped(int flags, int fd, Extent extent);

  void* done(void* address);

 private:
  int fd_;
  Extent extent_;
  bool by_application_;
  std::optional<Unparkable> unparkable_;
};

void note_remapped(const void* from, std::size_t old_size, const void* to, std::size_t size);
void note_semaphore(const void* address);
void note_system_v(const void* address, int id);

// Before another program is started, whose changes to files no journal sees.
void note_program(const char* command);

}  // namespace process::files

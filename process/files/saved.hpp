// What a capture holds. It lives in the rank's memory, so it goes into the image and needs no stored form.
#pragma once

#include <fcntl.h>
#include <sys/epoll.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "process/files/paths.hpp"
#include "process/files/usage.hpp"
#include "process/process.hpp"

namespace process::files {

struct Piece {
  std::uint64_t offset = 0;
  std::string bytes;
};

// A file without a name: removed while in use, O_TMPFILE, a memfd or anonymous shared memory.
struct Nameless {
  std::string directory;  // where it was; empty if only in memory
  std::string name;       // of a memfd
  std::int64_t born = 0;  // tells it from an unrelated file of another host with the same inode number
  std::uint64_t size = 0;
  mode_t mode = S_IRUSR | S_IWUSR;
  bool is_whole = false;     // `pieces` is all of it, and not just what is mapped
  bool is_linkable = false;  // from O_TMPFILE, so the application may yet give it a name
  std::vector<Piece> pieces{};
};

// The kinds of open file description.
struct LauncherStream {
  int number = 0;
};
struct NamedFile {
  std::string path;
  Status status{};
  bool optional = false;  // /dev/null takes its place if it cannot be opened
};
struct NamelessFile {
  FileId file;
};
struct ChannelEnd {
  std::size_t channel = 0;
  int end = 0;
};
struct EventCounter {
  std::uint64_t count = 0;
  bool is_semaphore = false;
};
struct Timer {
  int clock = 0;
  itimerspec setting{};
  std::uint64_t ticks = 0;
};
struct SignalQueue {
  sigset_t signals{};
};
struct PollSet {
  std::vector<std::pair<int, epoll_event>> targets;
};

// A pipe, whose end 0 reads, or a socket pair.
struct Channel {
  int socket_type = 0;  // 0 for a pipe
  int capacity = 0;
  std::array<std::vector<std::string>, 2> unread{};  // by the end that will read it
  std::array<bool, 2> at_end_of_input{};
};

struct FileLock {
  bool is_flock = false;
  int command = 0;  // for flock() or fcntl()
  struct flock range {};
};

struct Description {
  std::variant<LauncherStream, NamedFile, NamelessFile, ChannelEnd, EventCounter, Timer, SignalQueue, PollSet>
      kind;
  int flags = 0;
  std::optional<std::uint64_t> offset{};
  std::vector<FileLock> locks{};
};

struct Descriptor {
  int number = 0;
  bool close_on_exec = false;
  std::size_t description = 0;
};

struct SharedMapping {
  Range range;
  int protection = 0;
  bool may_write = false;
  std::uint64_t offset = 0;
  std::string path{};  // empty: Saved::nameless has it under `file`
  FileId file{};
  std::optional<std::string> contents{};  // of a named file that it can write to
};

struct Saved {
  std::uint64_t checkpoint = 0;
  int rank = 0;
  std::int64_t time = 0;  // of the cut, like a modification time
  std::string working_directory;
  std::vector<Descriptor> descriptors;  // in rising order
  std::vector<Description> descriptions;
  std::vector<Channel> channels;
  std::vector<SharedMapping> mappings;
  std::map<FileId, Nameless> nameless;
  std::uint64_t bytes_copied = 0;
  SavedUsage usage;
  std::map<std::string, ino_t> being_written;  // held open or mapped, by the application or for it by MPI
  bool input_cut_short = false;                // standard input had more to come than could be saved
};

}  // namespace process::files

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

#include "base/host.hpp"
#include "base/paths.hpp"
#include "files/descriptors/sharing.hpp"
#include "files/objects/ipc_register.hpp"
#include "files/usage/usage.hpp"
#include "process/process.hpp"

namespace files {

struct Piece {
  std::uint64_t offset = 0;
  std::string bytes;
};

// Part of a file, or of shared memory. What lies between the pieces is zeros.
struct Contents {
  std::uint64_t end = 0;
  std::vector<Piece> pieces{};
};

// A file without a name: removed while in use, O_TMPFILE, a memfd or anonymous shared memory.
struct Nameless {
  std::string directory{};  // where it was; empty if only in memory
  std::string name{};       // of a memfd
  std::int64_t born = 0;    // tells it from an unrelated file of another host with the same inode number
  mode_t mode = S_IRUSR | S_IWUSR;
  int seals = 0;
  bool is_anonymous = false;  // so no other rank can have it
  bool is_local = true;       // so no rank of another host can
  bool is_whole = false;      // `contents` is all of it, and not just what is mapped
  bool is_linkable = false;   // from O_TMPFILE, so the application may yet give it a name
  Contents contents{};
};

// The kinds of open file description.
struct LauncherStream {
  int number = 0;
};
struct NamedFile {
  std::string path;
  base::Status status{};
  bool optional = false;  // inherited, and perhaps not for the application: if it is gone, using it fails
};
// As after "app 3>result". The next launch empties the file before the rank can look at it.
struct InheritedOutput {
  int number = 0;
  std::string path;
  Contents contents{};
};
struct RemovedDirectory {};
// See services.hpp.
struct ServiceCache {
  std::string path;
};
struct ServiceSocket {
  int type = 0;
};
// A Unix datagram socket with no address and no peer, as clients of the system log keep.
struct LooseSocket {};
struct NamelessFile {
  base::FileId file;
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
struct PollTarget {
  int fd = 0;
  epoll_event event{};
  std::uint64_t inode = 0;
};
struct PollSet {
  std::vector<PollTarget> targets;
};

struct Watches {
  struct One {
    int number = 0;
    std::uint32_t events = 0;
    std::string path;
  };

  std::uint64_t number = 0;  // see watches.hpp
  std::vector<One> watches;
};
struct ProcessHandle {
  pid_t pid = 0;  // as the application knows it; 0 for one that has been waited for
};
// Of a channel that leads out of the process: see sharing.hpp.
struct OuterEnd {};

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
  std::variant<LauncherStream, NamedFile, NamelessFile, InheritedOutput, RemovedDirectory, ServiceCache,
               ServiceSocket, LooseSocket, ChannelEnd, EventCounter, Timer, SignalQueue, PollSet, Watches,
               ProcessHandle, OuterEnd>
      kind;
  int flags = 0;
  std::optional<std::uint64_t> offset{};
  std::vector<FileLock> locks{};
  std::optional<Sharing::Share> share{};

  bool is_borrowed() const { return share && share->fate == Sharing::Fate::Borrows; }
};

struct Descriptor {
  int number = 0;
  bool close_on_exec = false;
  std::size_t description = 0;
};

struct SharedMapping {
  base::Range range;
  int protection = 0;
  bool may_write = false;
  std::uint64_t offset = 0;
  // Without any of these three, Saved::nameless has it under `file`.
  std::string path{};
  std::string cache{};           // a name service's
  std::optional<int> segment{};  // System V shared memory, by the application's id
  base::FileId file{};
  std::optional<Contents> contents{};  // of a named file that it can write to
};

struct SavedIpc {
  enum class Maker { Nobody, ThisRank, Peer, Stranger };  // nobody, if only its id is left

  IpcEntry entry;
  Maker maker = Maker::Nobody;
  IpcStatus status{};
  BorrowedIpc borrowed{};  // a stranger's
  std::vector<unsigned short> values{};
  std::vector<std::string> messages{};
  std::vector<Piece> pieces{};
};

struct Saved {
  std::uint64_t checkpoint = 0;
  int rank = 0;
  std::int64_t time = 0;  // of the cut, like a modification time
  std::string host = base::host_name();
  std::string working_directory;
  Sharing sharing;
  bool has_launchers_descriptors = false;  // other than the standard streams
  std::vector<Descriptor> descriptors;     // in rising order
  std::vector<Description> descriptions;
  std::vector<Channel> channels;
  std::vector<SharedMapping> mappings;
  std::map<base::FileId, Nameless> nameless;
  std::vector<base::FileId> windows;  // the memory of MPI_Win_allocate_shared
  std::vector<SavedIpc> ipc;
  std::string ipc_register;  // IpcRegister::place()
  std::uint64_t bytes_copied = 0;
  SavedUsage usage;
  std::map<std::string, ino_t> being_written;  // held open or mapped, by the application or for it by MPI
};

}  // namespace files

// inotify's watches and events.
//
// The kernel neither shows waiting events nor takes them back. So a capture reads them, and holds them for
// the application's next read(). To keep the descriptor readable meanwhile, it causes events of its own,
// which that read() takes out again.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/scoped_fd.hpp"
#include "files/saved.hpp"

namespace files {

struct State;

struct KnownWatches {
  struct HeldEvents {
    std::string bytes;
    std::set<int> own_watches;  // whose events are ours
  };

  std::multimap<ino_t, std::string> paths;
  std::map<std::uint64_t, HeldEvents> held;  // by the watcher's number
};

// For the interposers. These keep errno and throw nothing.
std::uint64_t next_watcher_number();  // for the label of an inotify descriptor
void note_watched(const char* path, std::uint32_t events);
// After a read() of `got` bytes. Returns what the application gets instead, or nothing if it must read again.
// It sets errno along with a result of -1.
std::optional<ssize_t> with_held_events(int fd, void* data, ssize_t got, std::size_t room);

// `info` is the descriptor's text in /proc/self/fdinfo. Nothing if the path of a watched file is not known.
std::optional<Watches> find_watches(const State& state, std::string_view info, std::uint64_t number);

// The rest throws base::Error.
void hold_events(State& state, int fd, std::uint64_t number);
void add_watches(State& state, int fd, const Watches& watches);

}  // namespace files

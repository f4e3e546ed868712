#include "files/descriptors/watches.hpp"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/words.hpp"
#include "files/hooks/caller.hpp"
#include "files/state.hpp"
#include "journal/paths.hpp"

namespace files {
namespace {

// <linux/inotify.h> has it, but cannot be included along with libc's header.
constexpr unsigned long kSetNextWatch = _IOW('I', 0, std::int32_t);
// A program may size its buffer by FIONREAD, which must then cover the longest event.
constexpr std::size_t kMostOwnEvents = 1 + (sizeof(inotify_event) + NAME_MAX + 1) / sizeof(inotify_event);

// Global, since read() looks at it without the lock.
constinit std::atomic<bool> holds_events{false};

// Takes the first event off `bytes`.
std::string_view take_event(std::string_view& bytes, int& watch) {
  inotify_event event{};
  bytes.copy(reinterpret_cast<char*>(&event), sizeof event);
  watch = event.wd;
  const std::string_view whole = bytes.substr(0, sizeof event + event.len);
  bytes.remove_prefix(whole.size());
  return whole;
}

void add_events(KnownWatches::HeldEvents& held, std::string_view fresh) {
  for (int watch = 0; !fresh.empty();) {
    const std::string_view event = take_event(fresh, watch);
    if (held.own_watches.erase(watch) == 0) held.bytes += event;
  }
}

// Removing a watch is an event.
void keep_readable(int fd, KnownWatches::HeldEvents& held) {
  const std::size_t wanted = std::min(kMostOwnEvents, held.bytes.size() / sizeof(inotify_event));
  const base::ScopedFd file(held.own_watches.size() < wanted ? ::memfd_create("ckpt-event", MFD_CLOEXEC)
                                                             : -1);
  while (file && held.own_watches.size() < wanted) {
    const int watch = ::inotify_add_watch(fd, base::proc_path(file.get()).c_str(), IN_MOVE_SELF);
    if (watch < 0 || ::inotify_rm_watch(fd, watch) != 0) return;
    held.own_watches.insert(watch);
  }
}

std::uint64_t hex_field(std::span<const std::string_view> words, std::string_view name) {
  const auto found =
      std::ranges::find_if(words, [&](std::string_view word) { return word.starts_with(name); });
  return found != words.end() ? base::to_number(found->substr(name.size()), 16) : 0;
}

}  // namespace

std::uint64_t next_watcher_number() {
  static constinit std::atomic<std::uint64_t> count{0};
  return ++count;
}

void note_watched(const char* path, std::uint32_t events) {
  if (path == nullptr || !is_application()) return;
  const Locked state;
  const auto link = (events & IN_DONT_FOLLOW) != 0 ? base::LastLink::Keep : base::LastLink::Follow;
  const std::optional<std::string> whole = base::resolve(AT_FDCWD, path, link);
  if (!whole) return;
  auto& paths = state->objects.watches.paths;
  const ino_t inode = base::inode_at(*whole);
  const auto [first, end] = paths.equal_range(inode);
  if (std::none_of(first, end, [&](const auto& known) { return known.second == *whole; }))
    paths.emplace(inode, *whole);
}

std::optional<ssize_t> with_held_events(int fd, void* data, ssize_t got, std::size_t room) {
  if (!holds_events.load(std::memory_order_relaxed) || got <= 0 || !is_application()) return got;
  errno = EINVAL;
  const Locked state;
  auto& all = state->objects.watches.held;
  const auto found = all.find(label_of(fd, base::status_of(fd).value_or(base::Status{})).detail);
  if (found == all.end() || base::link_target(base::proc_path(fd)) != "anon_inode:inotify") return got;
  KnownWatches::HeldEvents& held = found->second;
  add_events(held, {static_cast<const char*>(data), static_cast<std::size_t>(got)});
  std::size_t size = 0;
  int watch = 0;
  for (std::string_view rest = held.bytes; !rest.empty();) {
    const std::size_t next = take_event(rest, watch).size();
    if (size + next > room) break;
    size += next;
  }
  held.bytes.copy(static_cast<char*>(data), size);
  held.bytes.erase(0, size);
  keep_readable(fd, held);
  const bool is_too_small = size == 0 && !held.bytes.empty();
  if (held.bytes.empty() && held.own_watches.empty()) all.erase(found);
  holds_events = !all.empty();
  if (is_too_small) return -1;
  return size > 0 ? std::optional(static_cast<ssize_t>(size)) : std::nullopt;
}

// "inotify wd:1 ino:2a sdev:800001 mask:100 ...", in hexadecimal.
std::optional<Watches> find_watches(const State& state, std::string_view info, std::uint64_t number) {
  Watches watches{number, {}};
  for (const std::string_view line : base::split(info, "\n")) {
    if (!line.starts_with("inotify ")) continue;
    const std::vector<std::string_view> words = base::split(line, " ");
    const ino_t inode = hex_field(words, "ino:");
    const auto [first, end] = state.objects.watches.paths.equal_range(inode);
    const auto path =
        std::find_if(first, end, [&](const auto& known) { return base::inode_at(known.second) == inode; });
    if (path == end) return std::nullopt;
    watches.watches.push_back({static_cast<int>(hex_field(words, "wd:")),
                               static_cast<std::uint32_t>(hex_field(words, "mask:")), path->second});
  }
  return watches;
}

void hold_events(State& state, int fd, std::uint64_t number) {
  int waiting = 0;
  if (::ioctl(fd, FIONREAD, &waiting) != 0 || waiting == 0) return;
  std::string fresh(static_cast<std::size_t>(waiting), '\0');
  if (::read(fd, fresh.data(), fresh.size()) != waiting)
    base::fail_errno("cannot read the events at descriptor {}", fd);
  KnownWatches::HeldEvents& held = state.objects.watches.held[number];
  holds_events = true;
  add_events(held, fresh);
  keep_readable(fd, held);
}

void add_watches(State& state, int fd, const Watches& watches) {
  KnownWatches& known = state.objects.watches;
  const auto held = known.held.find(watches.number);
  int highest = 0;
  for (const Watches::One& watch : watches.watches) {
    const std::string path = journal::moved_path(state.settings.path_map, watch.path);
    const bool is_added =
        ::ioctl(fd, kSetNextWatch, watch.number) == 0 &&
        ::inotify_add_watch(fd, path.c_str(), watch.events | IN_DONT_FOLLOW) == watch.number;
    if (!is_added && !state.settings.accept.files) {
      base::fail("cannot watch {} again: {}. Put it back, or set CKPT_ACCEPT=files to go on without", path,
                 base::errno_text(errno));
    }
    known.paths.emplace(base::inode_at(path), path);
    highest = std::max(highest, watch.number);
  }
  if (held != known.held.end()) {
    int watch = 0;
    for (std::string_view rest = held->second.bytes; !rest.empty(); highest = std::max(highest, watch))
      take_event(rest, watch);
  }
  ::ioctl(fd, kSetNextWatch, highest + 1);
  if (held == known.held.end()) return;
  held->second.own_watches.clear();
  keep_readable(fd, held->second);
}

}  // namespace files

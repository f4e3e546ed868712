#include "process/files/maps.hpp"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/error.hpp"
#include "process/files/proc.hpp"
#include "process/files/set_aside.hpp"
#include "store/disk.hpp"

namespace process::files {
namespace {

using OriginKind = MappingOrigin::Kind;

// A shared mapping, with the file behind it.
struct Area {
  Range range;
  int protection = 0;
  std::uint64_t offset = 0;
  FileId file;
  std::string path;
};

Area area_of(const Mapping& mapping, std::string_view line) {
  const auto words = split(line, " :");  // range, rights, offset, major, minor, inode
  const auto hex = [&](std::size_t word) { return to_number(words.at(word), 16); };
  const dev_t device = makedev(static_cast<unsigned>(hex(3)), static_cast<unsigned>(hex(4)));
  return {mapping.range,
          mapping.protection,
          hex(2),
          {device, to_number(words.at(5))},
          std::string(mapping.path.starts_with('/') ? mapping.path : "")};
}

std::vector<Area> shared_areas() {
  const std::string text = read_kernel_file("/proc/self/maps");
  std::vector<Area> areas;
  for (const std::string_view line : split(text, "\n")) {
    const std::optional<Mapping> mapping = parse_mapping(line);
    if (mapping && mapping->shared) areas.push_back(area_of(*mapping, line));
  }
  return areas;
}

bool matches(const MappingOrigin& origin, const Area& area) {
  switch (origin.kind) {
    case OriginKind::Anonymous:
      return area.path.starts_with("/dev/zero") || area.path.empty();
    case OriginKind::File:
      return area.file.inode == origin.file.inode;
    case OriginKind::Semaphore:
      return area.path.starts_with("/dev/shm/sem.");
    case OriginKind::SystemV:
      return area.path.starts_with("/SYSV");
    case OriginKind::Gpu:
      return true;  // a driver may put another file behind the mapping
    case OriginKind::Foreign:
      break;
  }
  return false;
}

// Unlike memcpy this reads whatever the protection, and stops where the file ends.
std::string read_memory(Range range, std::uint64_t most) {
  const base::ScopedFd memory(::open("/proc/self/mem", O_RDONLY | O_CLOEXEC));
  if (!memory || ::lseek(memory.get(), static_cast<off_t>(range.start), SEEK_SET) < 0) {
    base::fail_errno("cannot read a shared mapping through /proc/self/mem");
  }
  std::string bytes(std::min<std::uint64_t>(range.end - range.start, most), '\0');
  std::size_t total = 0;
  for (ssize_t got = 0; (got = ::read(memory.get(), bytes.data() + total, bytes.size() - total)) > 0;) {
    total += static_cast<std::size_t>(got);
  }
  bytes.resize(total);
  return bytes;
}

void save_named(const State& state, Saved& saved, SharedMapping& mapping, const Status& status) {
  if (!S_ISREG(status.st_mode)) {
    base::fail("the application has mapped the device {}, which cannot be saved", mapping.path);
  }
  if (!mapping.may_write || state.excluded.contains(mapping.path)) return;
  const std::uint64_t in_file = size_of(status) - std::min(size_of(status), mapping.offset);
  count_copy(state, saved, std::min<std::uint64_t>(mapping.range.end - mapping.range.start, in_file),
             "the mapped file " + mapping.path);
  mapping.contents = read_memory(mapping.range, in_file);
  saved.being_written[mapping.path] = status.st_ino;
}

void save_mapping(const State& state, Saved& saved, const Area& area, const MappingOrigin& origin) {
  if (origin.kind == OriginKind::Gpu) {
    base::fail("the application has mapped a GPU ({}), which cannot be saved", origin.gpu);
  }
  if (origin.kind == OriginKind::SystemV) {
    base::fail("the application has attached System V shared memory (shmat), which cannot be saved");
  }
  SharedMapping& mapping = saved.mappings.emplace_back(
      SharedMapping{area.range, area.protection, origin.may_write, area.offset, area.path, area.file});
  if (const auto status = status_of(area.path); status && status->st_ino == area.file.inode) {
    return save_named(state, saved, mapping, *status);
  }
  mapping.path.clear();
  if (origin.kind == OriginKind::File) mapping.file = origin.file;
  const auto [entry, is_first] = saved.nameless.try_emplace(mapping.file);
  Nameless& file = entry->second;
  if (is_first) file = describe_nameless(origin.kind == OriginKind::Anonymous ? "" : area.path, origin.born);
  if (file.is_whole) return;
  count_copy(state, saved, area.range.end - area.range.start, "the shared mapping of " + area.path);
  const Piece& piece = file.pieces.emplace_back(Piece{area.offset, read_memory(area.range, UINT64_MAX)});
  if (!piece.bytes.empty()) file.size = std::max(file.size, piece.offset + piece.bytes.size());
}

// Ranks that map the same file all write the same bytes, before any of them runs on.
void write_back(const SharedMapping& mapping, const std::string& path, int fd, SetAside& aside) {
  std::string now(mapping.contents->size(), '\0');
  if (store::read_at(fd, std::as_writable_bytes(std::span(now)), mapping.offset) &&
      now == *mapping.contents) {
    return;
  }
  aside.keep_overwritten(path, mapping.offset, now.size());
  write_piece(fd, mapping.offset, *mapping.contents, path);
}

base::ScopedFd open_mapped(const SharedMapping& mapping, const std::string& path) {
  // A host's shared memory does not outlast the job that used it.
  const int create = mapping.contents && is_within(path, "/dev/shm") ? O_CREAT : 0;
  const int access = mapping.may_write ? O_RDWR : O_RDONLY;
  base::ScopedFd file(::open(path.c_str(), access | create | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) fail_to_reopen(path);
  return file;
}

}  // namespace

void set_origin(State& state, std::uintptr_t start, const MappingOrigin& origin) {
  auto& origins = state.mappings;
  if (const MappingOrigin* around_end = origin_at(state, origin.end))
    origins.try_emplace(origin.end, *around_end);
  origins.erase(origins.lower_bound(start), origins.lower_bound(origin.end));
  if (const auto next = origins.lower_bound(start); next != origins.begin()) {
    std::uintptr_t& end = std::prev(next)->second.end;
    end = std::min(end, start);
  }
  if (origin.kind != OriginKind::Foreign) origins.emplace(start, origin);
}

const MappingOrigin* origin_at(const State& state, std::uintptr_t address) {
  const auto next = state.mappings.upper_bound(address);
  if (next == state.mappings.begin()) return nullptr;
  const MappingOrigin& origin = std::prev(next)->second;
  return address < origin.end ? &origin : nullptr;
}

void record_mapped(Journal& journal, std::uintptr_t address) {
  for (const Area& area : shared_areas()) {
    if (area.range.start <= address && address < area.range.end) {
      journal.before_change(area.path, {area.offset, area.range.end - area.range.start});
    }
  }
}

void save_mappings(const State& state, Saved& saved) {
  if (state.mappings.empty()) return;
  for (const Area& area : shared_areas()) {
    // The kernel joins neighbours that came from separate calls.
    for (Area part = area; part.range.start < area.range.end;) {
      const MappingOrigin* origin = origin_at(state, part.range.start);
      const auto next = state.mappings.upper_bound(part.range.start);
      const std::uintptr_t next_start = next != state.mappings.end() ? next->first : UINTPTR_MAX;
      part.range.end = std::min(area.range.end, origin != nullptr ? origin->end : next_start);
      if (origin != nullptr && matches(*origin, part)) save_mapping(state, saved, part, *origin);
      part.offset += part.range.end - part.range.start;
      part.range.start = part.range.end;
    }
  }
}

void restore_mappings(State& state, const Saved& saved, NamelessFiles& nameless) {
  SetAside aside(state.settings.dir, saved.checkpoint, fmt::format("-rank-{}", saved.rank));
  state.mappings.clear();
  for (const SharedMapping& mapping : saved.mappings) {
    const std::string path = moved_path(state.settings.path_map, mapping.path);
    const base::ScopedFd named = path.empty() ? base::ScopedFd() : open_mapped(mapping, path);
    const int fd = named ? named.get() : nameless.descriptor(mapping.file);
    if (mapping.contents && !state.excluded.contains(path)) {
      mark_later_cuts_overtaken(state.settings.dir, saved.checkpoint);
      write_back(mapping, path, fd, aside);
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address comes from /proc/self/maps
    void* start = reinterpret_cast<void*>(mapping.range.start);
    const std::optional<Status> status = status_of(fd);
    if (!status || ::mmap(start, mapping.range.end - mapping.range.start, mapping.protection,
                          MAP_SHARED | MAP_FIXED, fd, static_cast<off_t>(mapping.offset)) == MAP_FAILED) {
      base::fail_errno("cannot map {} again", path.empty() ? "shared memory" : path);
    }
    set_origin(state, mapping.range.start,
               {OriginKind::File, mapping.range.end, id_of(*status), birth_of(fd), mapping.may_write});
  }
}

int protection_at(std::uintptr_t address) {
  const std::string text = read_kernel_file("/proc/self/maps");
  for (const std::string_view line : split(text, "\n")) {
    const std::optional<Mapping> mapping = parse_mapping(line);
    if (mapping && mapping->range.end > address) return mapping->protection;
  }
  return PROT_READ;
}

}  // namespace process::files

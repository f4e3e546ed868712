#include "process/files/hooks.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/scope_exit.hpp"
#include "process/files/files.hpp"
#include "process/files/maps.hpp"
#include "process/files/state.hpp"

namespace process::files {
namespace {

constexpr std::size_t kMostInputs = 64;
constexpr std::size_t kMostOutputs = 64;
constexpr std::size_t kLongestCommand = 60;

// Set once the application has a shared mapping, and not before: MPI's own need no note until then.
constinit std::atomic<bool> has_shared_mappings{false};

auto keep_errno() {
  return base::ScopeExit([before = errno] { errno = before; });
}

bool is_usable() { return is_on() && !holds_state(); }
bool is_application() { return where != Where::InsideMpi && is_usable(); }
bool may_be_mpi_file() { return has_mpi_files.load(std::memory_order_relaxed) && is_usable(); }
bool is_recording() { return epoch_count.load(std::memory_order_relaxed) != 0; }

Owner present_owner() {
  switch (mode.load(std::memory_order_acquire)) {
    case Mode::NotStarted:
      return where == Where::InsideMpi ? Owner::Foreign : Owner::Constructor;
    case Mode::On:
      return where == Where::InsideMpi ? Owner::Foreign : Owner::Application;
    case Mode::Off:
      break;
  }
  return Owner::Unknown;
}

bool is_mpi_file(const State& state, const std::optional<std::string>& path) {
  return path && std::ranges::any_of(state.mpi_files, [&](const auto& file) { return file.second == *path; });
}

// Allocators read the kernel's files as they start, so this must not allocate. Software is not an input.
bool may_be_input(std::string_view path) {
  constexpr std::array<std::string_view, 3> kSystem{"/usr/", "/etc/", "/lib/"};
  const auto starts = [&](std::string_view prefix) { return path.starts_with(prefix); };
  return !is_kernel_path(path) && std::ranges::none_of(kSystem, starts) && !path.ends_with(".pyc") &&
         path.find("/site-packages/") == std::string_view::npos;
}

void note_input(int fd, const Status& status, bool is_writable) {
  const Locked state;
  if (state->inputs.size() >= kMostInputs) return;
  state->inputs[link_target(proc_path(fd))] = {size_of(status), modified_at(status), false, is_writable};
}

void note_entry(State& state, const std::string& path) {
  state.inputs.erase(path);
  if (state.excluded.contains(path)) return;
  state.written.add(path, inode_at(path));
  if (state.outputs.size() < kMostOutputs) state.outputs.insert(path);
}

// A signal handler may have interrupted malloc. It runs with its signal blocked.
bool may_park_here() {
  const bool may_be_in_handler = self.handlers_run > 0 && change_signal_mask(SIG_BLOCK, 0) != 0;
  return self.no_parking == 0 && !may_be_in_handler && ::syscall(SYS_getpid) == state_pid();
}

std::uintptr_t page_end(std::uintptr_t address) {
  const auto page = static_cast<std::uintptr_t>(::getpagesize());
  return (address + page - 1) / page * page;
}

void note_origin(const void* address, std::size_t size, MappingOrigin origin) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  origin.end = page_end(start + size);
  if (origin.kind != MappingOrigin::Kind::Foreign) has_shared_mappings = true;
  if (!has_shared_mappings) return;
  const Locked state;
  set_origin(*state, start, origin);
}

}  // namespace

Unparkable::~Unparkable() {
  set_where(before_);
  if (pause_ == Pause::IfWanted && before_ == Where::Application &&
      parking_wanted.load(std::memory_order_relaxed) && may_park_here()) {
    const auto kept = keep_errno();
    safe_point();
  }
}

PresentPath::PresentPath(const char* given) : path_(given) {
  if (given == nullptr || given[0] != '/' || where == Where::InsideMpi) return;
  path_ = translate_proc_path(given, in_proc_);
  if (has_path_maps() && !is_kernel_path(given)) {
    moved_ = present_path(given);
    path_ = moved_.c_str();
  }
}

void Writing::record(Watch& watch, int fd, std::int64_t offset, std::uint64_t size, Pause pause) {
  if (holds_state()) return;
  unparkable_.emplace(pause);
  const std::uint32_t epoch = epoch_count.load(std::memory_order_relaxed);
  if (epoch == 0 || size == 0) return;
  const bool is_current = watch.epoch.load(std::memory_order_acquire) == epoch;
  const std::uint64_t free_from = is_current ? watch.free_from.load(std::memory_order_relaxed) : UINT64_MAX;
  if (free_from == 0) return;
  const auto kept = keep_errno();
  if (offset == kAtPosition) offset = ::lseek(fd, 0, SEEK_CUR);
  if (offset < 0 || static_cast<std::uint64_t>(offset) >= free_from) return;

  const bool appends = !is_current && (::fcntl(fd, F_GETFL) & O_APPEND) != 0;
  const Locked state;
  const std::uint64_t next =
      state->journal->before_change(fd, {static_cast<std::uint64_t>(offset), appends ? 0 : size});
  watch.free_from.store(appends ? 0 : next, std::memory_order_relaxed);
  watch.epoch.store(epoch, std::memory_order_release);
}

Reshaping::Reshaping(int fd, Extent extent) {
  if (watch_of(fd) == nullptr || holds_state()) return;
  unparkable_.emplace();
  const Locked state;
  if (state->journal) state->journal->before_change(fd, extent);
}

Reshaping::Reshaping(const char* path, Extent extent) {
  const bool by_application = is_application();
  if (path == nullptr || (!by_application && !may_be_mpi_file())) return;
  unparkable_.emplace();
  const Locked state;
  const std::optional<std::string> resolved = resolve(AT_FDCWD, path, LastLink::Follow);
  if (!resolved || (!by_application && !is_mpi_file(*state, resolved))) return;
  if (state->journal) state->journal->before_change(*resolved, extent);
  note_entry(*state, *resolved);
}

Opening::Opening(Place place, int flags) : flags_(flags), owner_(present_owner()), path_(place.path) {
  const bool changes =
      ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0) && (flags & O_PATH) == 0;
  if (changes && place.path != nullptr && (is_application() || may_be_mpi_file())) prepare(place);
}

Opening::Opening() : flags_(O_RDWR), owner_(present_owner()), recorded_(is_application()) {
  if (recorded_) unparkable_.emplace();
}

void Opening::prepare(Place place) {
  const auto kept = keep_errno();
  const bool nameless = (flags_ & O_TMPFILE) == O_TMPFILE;
  Status status{};
  const bool exists = ::fstatat(place.directory, place.path, &status, 0) == 0;
  // Opening a pipe or a device may block, and changes no file.
  if (exists ? !S_ISREG(status.st_mode) && !nameless : (flags_ & O_CREAT) == 0) return;
  unparkable_.emplace();
  found_ = exists && !nameless ? Found::File : Found::Nothing;
  recorded_ = owner_ == Owner::Application;
  if (nameless || (recorded_ && !is_recording())) return;

  const Locked state;
  const bool is_stream = exists && std::ranges::count(state->streams, id_of(status)) != 0;
  const bool empties = exists && (flags_ & O_TRUNC) != 0 && (flags_ & O_EXCL) == 0 && !is_stream;
  if (recorded_ && exists && !empties) return;
  const std::optional<std::string> path = resolve(place.directory, place.path, LastLink::Follow);
  recorded_ = recorded_ || is_mpi_file(*state, path);
  if (!recorded_ || !path || !state->journal) return;
  if (empties) state->journal->before_change(*path, from_offset(0));
  if (!exists) state->journal->before_create(*path);
  if (!exists && status_of(*path)) {
    // Another rank has just made it.
    found_ = Found::File;
    if ((flags_ & O_TRUNC) != 0) state->journal->before_change(*path, from_offset(0));
  }
}

void Opening::note_written(int fd, const Status& status) const {
  const Locked state;
  if (status.st_nlink == 0) return;
  const std::string path = link_target(proc_path(fd));
  note_entry(*state, path);
  if (!state->journal || found_ == Found::File) return;
  if (found_ == Found::NotLookedFor) return state->journal->created_unannounced(path, status);
  state->journal->created(status);
}

int Opening::done(int fd) {
  if (fd < 0 || owner_ == Owner::Unknown) return fd;
  const auto kept = keep_errno();
  const std::optional<Status> status = status_of(fd);
  if (!status) return fd;
  const bool is_regular = S_ISREG(status->st_mode);
  bool watched = recorded_ && is_regular && (flags_ & O_ACCMODE) != O_RDONLY;
  if (recorded_ && is_regular) {
    note_written(fd, *status);
    watched = watched && std::ranges::count(Locked()->streams, id_of(*status)) == 0;
  }
  // Fortran opens its inputs for writing too, unless it is told not to.
  const bool reads = !recorded_ || ((flags_ & (O_ACCMODE | O_APPEND)) == O_RDWR && status->st_size > 0);
  if (reads && is_regular && owner_ == Owner::Application && path_ != nullptr && may_be_input(path_)) {
    note_input(fd, *status, recorded_);
  }
  set_label(fd, {owner_, id_of(*status)}, watched);
  return fd;
}

Naming::Naming(Change change, Place place, Place other) : change_(change) {
  const bool by_application = is_application();
  if (place.path == nullptr || (!by_application && !may_be_mpi_file())) return;
  const bool has_other = change == Change::Rename || change == Change::Exchange;
  if (has_other && other.path == nullptr) return;
  unparkable_.emplace();
  const Locked state;
  const auto path = resolve(place.directory, place.path, LastLink::Keep);
  const auto second = has_other ? resolve(other.directory, other.path, LastLink::Keep) : std::string();
  if (!path || !second) return;
  if (!by_application && !is_mpi_file(*state, resolve(place.directory, place.path, LastLink::Follow))) return;
  path_ = *path;
  other_ = *second;
  if (!state->journal) return;
  Journal& journal = *state->journal;
  if (change == Change::Remove) journal.before_remove(path_);
  if (change == Change::Rename) must_confirm_ = journal.before_rename(path_, other_);
  if (change == Change::Exchange) journal.before_exchange(path_, other_);
  if (change == Change::Make && !status_of(path_)) journal.before_create(path_);
  if (change == Change::MakeDirectory && !status_of(path_)) journal.before_create_directory(path_);
}

int Naming::done(int result) {
  if (result != 0 || path_.empty()) return result;
  const Locked state;
  if (must_confirm_) state->journal->renamed(path_);
  if (change_ == Change::MakeDirectory && state->journal) {
    if (const std::optional<Status> status = status_of(path_)) state->journal->created(*status);
  }
  if (change_ == Change::Remove || change_ == Change::Rename) {
    state->inputs.erase(path_);
    state->outputs.erase(path_);
    if (!state->excluded.contains(path_)) state->written.remove(path_);
  } else {
    note_entry(*state, path_);
  }
  if (!other_.empty()) note_entry(*state, other_);
  try {
    if (change_ == Change::Make) note_new_name(path_, NewName::Linked);
    if (change_ == Change::Rename) note_new_name(other_, NewName::Renamed);
  } catch (const base::Error& error) {
    base::debug("{}", error.what());
  }
  return result;
}

void note_made(const char* path) {
  if (path == nullptr || !is_application()) return;
  const Locked state;
  const std::optional<std::string> resolved = resolve(AT_FDCWD, path, LastLink::Keep);
  if (!resolved) return;
  note_entry(*state, *resolved);
  const std::optional<Status> status = status_of(*resolved);
  if (state->journal && status) state->journal->created_unannounced(*resolved, *status);
}

int made_descriptor(int fd, std::uint64_t detail) {
  const Owner owner = present_owner();
  if (fd < 0 || owner == Owner::Unknown) return fd;
  const auto kept = keep_errno();
  if (const std::optional<Status> status = status_of(fd))
    set_label(fd, {owner, id_of(*status), detail}, false);
  return fd;
}

int made_pair(int result, const int* ends) {
  if (result != 0 || present_owner() == Owner::Unknown) return result;
  for (int end = 0; end < 2; ++end) {
    const std::optional<Status> other = status_of(ends[1 - end]);
    made_descriptor(ends[end], other ? other->st_ino : 0);
  }
  return result;
}

int duplicated(int to, int from) {
  const Owner owner = present_owner();
  if (to < 0 || to == from || owner == Owner::Unknown) return to;
  // A vfork child shares the labels but not the descriptors.
  if (is_on() && ::syscall(SYS_getpid) != state_pid()) return to;
  if (owner == Owner::Foreign && to > STDERR_FILENO && watch_of(from) == nullptr) return made_descriptor(to);
  copy_label(from, to);
  return to;
}

void flags_changed(int fd) {
  if (watch_of(fd) != nullptr) set_watched(fd, true);
}

Mapped::Mapped(int flags, int fd, Extent extent)
    : fd_((flags & MAP_ANONYMOUS) != 0 ? -1 : fd), extent_(extent), by_application_(is_application()) {
  if (!by_application_) return;
  unparkable_.emplace();
  const Reshaping reshaping(fd_, extent);
}

void* Mapped::done(void* address) {
  if (address == MAP_FAILED || !is_usable()) return address;
  const auto kept = keep_errno();
  MappingOrigin origin;
  if (by_application_) {
    const std::optional<Status> status = fd_ >= 0 ? status_of(fd_) : std::nullopt;
    origin = {.kind = MappingOrigin::Kind::Anonymous, .may_write = true};
    const std::string path = status ? link_target(proc_path(fd_)) : std::string();
    if (status && is_gpu(path, *status)) {
      origin = {.kind = MappingOrigin::Kind::Gpu, .gpu = path};
    } else if (status && path != "/dev/zero") {
      origin = {MappingOrigin::Kind::File, 0, id_of(*status), birth_of(fd_),
                (::fcntl(fd_, F_GETFL) & O_ACCMODE) == O_RDWR};
    }
  }
  note_origin(address, extent_.size, origin);
  return address;
}

void note_remapped(const void* from, std::size_t old_size, const void* to, std::size_t size) {
  if (to == MAP_FAILED || !has_shared_mappings || !is_application()) return;
  const Locked state;
  const MappingOrigin* found = origin_at(*state, reinterpret_cast<std::uintptr_t>(from));
  if (found == nullptr) return;
  MappingOrigin origin = *found;
  const auto start = reinterpret_cast<std::uintptr_t>(to);
  origin.end = page_end(start + size);
  set_origin(*state, start, origin);
  if (state->journal && origin.may_write && size > old_size) record_mapped(*state->journal, start);
}

void note_semaphore(const void* address) {
  if (address != nullptr && is_application()) {
    note_origin(address, 1, {.kind = MappingOrigin::Kind::Semaphore, .may_write = true});
  }
}

void note_system_v(const void* address, int id) {
  if (address == MAP_FAILED || !is_usable()) return;
  const auto kept = keep_errno();
  shmid_ds segment{};
  ::shmctl(id, IPC_STAT, &segment);
  note_origin(address, std::max<std::size_t>(segment.shm_segsz, 1),
              {.kind = is_application() ? MappingOrigin::Kind::SystemV : MappingOrigin::Kind::Foreign});
}

void note_program(const char* command) {
  if (command == nullptr || !is_recording() || !is_application()) return;
  const Locked state;
  // The first word only, or a command with a counter in it would fill the journal.
  const std::string_view whole = command;
  const std::string_view program = whole.substr(0, std::min(whole.find(' '), kLongestCommand));
  state->journal->note(fmt::format(
      "the job ran '{}' after the checkpoint; what that did to files is not rolled back", program));
}

}  // namespace process::files

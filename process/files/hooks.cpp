#include "process/files/hooks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "process/files/files.hpp"
#include "process/files/state.hpp"
#include "process/variable_notes.hpp"

namespace process::files {
namespace {

constexpr std::size_t kLongestCommand = 60;

bool may_be_mpi_file() { return has_mpi_files.load(std::memory_order_relaxed) && is_usable(); }
bool is_recording() { return epoch_count.load(std::memory_order_relaxed) != 0; }

bool is_mpi_file(const State& state, const std::optional<std::string>& path) {
  return path && std::ranges::any_of(state.mpi_files, [&](const auto& file) { return file.second == *path; });
}

void note_entry(State& state, const std::string& path) {
  if (!state.excluded.contains(path)) state.written.add(path, inode_at(path));
}

}  // namespace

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
  state->usage.changed(*resolved);
}

Opening::Opening(Place place, int flags) : flags_(flags), owner_(present_owner()), path_(place.path) {
  const bool changes =
      ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0) && (flags & O_PATH) == 0;
  if (changes && place.path != nullptr && (is_application() || may_be_mpi_file())) prepare(place);
  is_named_input_ = !changes && owner_ == Owner::Application && place.path != nullptr &&
                    (place.directory == AT_FDCWD || place.path[0] == '/');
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
  if (found_ != Found::File) state->usage.made(path);
  state->usage.changed(path);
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
  if (is_regular && owner_ == Owner::Application && path_ != nullptr) note_opened(fd, *status, path_, flags_);
  if (is_regular && is_named_input_) note_possible_source(path_);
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
    if (!state->excluded.contains(path_)) state->written.remove(path_);
  } else {
    note_entry(*state, path_);
  }
  if (!other_.empty()) note_entry(*state, other_);
  if (change_ == Change::Make || change_ == Change::MakeDirectory) state->usage.made(path_);
  if (change_ == Change::Remove) state->usage.removed(path_);
  if (change_ == Change::Rename) state->usage.renamed(path_, other_);
  if (change_ == Change::Exchange) state->usage.exchanged(path_, other_);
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
  state->usage.made(*resolved);
  const std::optional<Status> status = status_of(*resolved);
  if (state->journal && status) state->journal->created_unannounced(*resolved, *status);
}

void flags_changed(int fd) {
  if (watch_of(fd) != nullptr) set_watched(fd, true);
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

#include "files/files.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "files/descriptors/descriptors.hpp"
#include "files/mappings/maps.hpp"
#include "files/needs/needs.hpp"
#include "files/owners/owners.hpp"
#include "files/paths/present_path.hpp"
#include "files/state.hpp"
#include "files/usage/changes.hpp"
#include "job/journal_place.hpp"
#include "journal/activity.hpp"
#include "journal/paths.hpp"
#include "platform/processes.hpp"
#include "store/disk.hpp"

namespace files {
namespace {

// An input of up to this size then lies in the pipe as a whole, where a checkpoint can save it.
constexpr int kInputPipeSize = 1 << 20;

// Other libraries' constructors may have run before ours. What closes on exec has not come through one.
void label_present_descriptors(State& state) {
  for (const int fd : platform::open_descriptors()) {
    const std::optional<base::Status> status = base::status_of(fd);
    if (status && label_of(fd, *status).owner == Owner::Unknown && ::fcntl(fd, F_GETFD) == 0) {
      label_inherited(state, fd, fd);
    }
  }
}

std::optional<int> application_child(const State& state) {
  for (const int child : platform::child_processes()) {
    if (!state.foreign_children.contains(child)) return child;
  }
  return std::nullopt;
}

void refuse_children(const State& state) {
  if (const std::optional<int> child = application_child(state)) {
    base::fail("the application has a child process ({}, pid {}), which cannot be saved",
               platform::process_name(*child), *child);
  }
}

std::string working_directory() {
  const std::optional<base::Status> status = base::status_of(".");
  if (status && status->st_nlink == 0) return "/";  // it has been removed, so nothing can be found in it
  return base::link_target("/proc/self/cwd");
}

Unsynced files_to_sync(const State& state, const Saved& saved) {
  Unsynced files = state.written;
  if (state.syncing != state.attempts.last_durable) files.merge(state.being_synced);
  for (const auto& [path, inode] : saved.being_written) {
    if (!state.excluded.contains(path)) files.add(path, inode);
  }
  return files;
}

void start_recording(State& state, const Saved& saved, std::uint64_t period) {
  for (const Descriptor& descriptor : saved.descriptors) {
    const Description& description = saved.descriptions[descriptor.description];
    const auto* named = std::get_if<NamedFile>(&description.kind);
    const bool is_file = named != nullptr ? S_ISREG(named->status.st_mode)
                                          : std::holds_alternative<NamelessFile>(description.kind);
    set_watched(descriptor.number, is_file && (description.flags & O_ACCMODE) != O_RDONLY);
  }
  if (state.journal && state.journal->logs().is_early()) state.journal.reset();  // from before the cut
  open_journal(state, period, saved.rank);
  for (const SharedMapping& mapping : saved.mappings) {
    if (mapping.may_write && !mapping.path.empty())
      state.journal->before_mapping(journal::moved_path(state.settings.path_map, mapping.path));
  }
}

// The journal goes on in the newest period, which the rollback has emptied, so every older cut sees it.
std::uint64_t newest_period(const std::string& dir, std::uint64_t checkpoint) {
  job::JournalPlace(dir).make_period(checkpoint);
  return job::JournalPlace(dir).periods().back();
}

void move_remembered_paths(State& state) {
  const auto& map = state.settings.path_map;
  add_path_map(map);
  for (auto& [name, path] : state.mpi_files) path = journal::moved_path(map, path);
}

}  // namespace

void start(const base::Settings& settings) {
  const process::ScopedWhere inside(process::Where::InsideMpi);
  Mode next = Mode::Off;
  if (!settings.dir.empty()) {
    create_state(settings);
    next = Mode::On;
    try {
      const Locked state;
      label_present_descriptors(*state);
      for (const int child : platform::child_processes()) state->foreign_children.insert(child);
    } catch (const base::Error& error) {
      base::debug("{}", error.what());  // a capture fails in the same way, and says so
    }
  }
  mode = next;
}

MpiStartUp::MpiStartUp() {
  if (!is_on()) return;
  const Locked state;
  if (base::launch_place().rank == 0) ::fcntl(STDIN_FILENO, F_SETPIPE_SZ, kInputPipeSize);
  follow_stdio(*state);  // here and not in the first pause: it reads the list of mappings
  note_mpi_starting(*state);
  try {
    descriptors_before_ = platform::open_descriptors();
    children_before_ = platform::child_processes();
  } catch (const base::Error& error) {
    base::debug("{}", error.what());
  }
}

MpiStartUp::~MpiStartUp() {
  if (!is_on()) return;
  const Locked state;
  note_mpi_started(*state);
  try {
    for (const int fd : platform::open_descriptors()) {
      const std::optional<base::Status> status = base::status_of(fd);
      if (status && !std::ranges::binary_search(descriptors_before_, fd) &&
          label_of(fd, *status).owner == Owner::Unknown) {
        set_label(fd, {Owner::Foreign, base::id_of(*status)}, false);
      }
    }
    for (const int child : platform::child_processes()) {
      if (std::ranges::count(children_before_, child) == 0) state->foreign_children.insert(child);
    }
  } catch (const base::Error& error) {
    base::debug("{}", error.what());
  }
}

std::vector<std::string> enter_period(std::uint64_t period, int rank) {
  if (!is_on()) return {};
  const Locked state;
  PeriodLogs& logs = state->journal->logs();
  logs.attempt([&] { logs.insist([&] { learn_childrens_changes(*state); }); });
  if (state->syncing != state->attempts.last_durable) state->written.merge(state->being_synced);
  state->being_synced = std::exchange(state->written, {});
  // Nothing syncs for the first period, and no checkpoint has that number.
  state->syncing = logs.is_early() ? UINT64_MAX : period;
  open_journal(*state, period, rank);
  return state->being_synced.entries();
}

bool has_child_processes() {
  if (!is_on()) return false;
  const Locked state;
  try {
    return application_child(*state).has_value();
  } catch (const base::Error&) {
    return false;  // a capture fails in the same way, and says so
  }
}

Capture capture(std::uint64_t checkpoint, int rank) {
  const Locked state;
  refuse_children(*state);
  learn_childrens_changes(*state);
  const auto saved = std::make_shared<Saved>();
  saved->checkpoint = checkpoint;
  saved->rank = rank;
  saved->time = journal::wall_time();
  saved->working_directory = working_directory();
  save_descriptors(*state, *saved);
  save_system_v(*state, *saved);
  save_mappings(*state, *saved);

  const Unsynced files = files_to_sync(*state, *saved);
  Capture result{{}, files.entries(), save_usage(*state, *saved), saved};
  for (const SharedMapping& mapping : saved->mappings) result.reserved.push_back(mapping.range);
  record_needs(*saved, result.records);
  // A restart is refused if this is missing.
  if (rank == 0)
    result.files_to_sync.push_back(
        base::parent_of(job::JournalPlace(state->settings.dir).period_dir(checkpoint)));
  return result;
}

void begin_period(const Capture& capture) {
  const Locked state;
  const Saved& saved = *capture.saved;
  state->being_synced = files_to_sync(*state, saved);
  state->syncing = saved.checkpoint;
  state->written = {};
  for (const auto& [path, inode] : saved.being_written) {
    if (!state->excluded.contains(path)) state->written.add(path, inode);
  }
  start_recording(*state, saved, saved.checkpoint);
}

void checkpoint_ended(std::uint64_t checkpoint, bool durable) {
  if (!is_on()) return;
  if (durable) unlocked_attempts().last_durable = checkpoint;
  drop_carried_copies(checkpoint);
}

void reopen(const Capture& capture, const base::Settings& settings, std::span<const int> launcher,
            std::vector<std::string>& environment) {
  forget_other_threads();
  const Locked state;
  const Saved& saved = *capture.saved;
  DescriptorRestore descriptors(*state, saved, launcher, environment);
  state->journal.reset();
  state->settings = settings;
  state->excluded = journal::Exclusions(settings);
  state->foreign_children.clear();
  state->written = state->being_synced = {};
  move_remembered_paths(*state);
  state->usage.relaunch(settings, environment);

  const std::string directory = journal::moved_path(settings.path_map, saved.working_directory);
  if (::chdir(directory.c_str()) != 0) fail_to_reopen("the working directory " + directory);
  restore_system_v(*state, saved);
  {
    NamelessFiles nameless(*state, saved);
    restore_mappings(*state, saved, nameless);
    descriptors.reopen(nameless);
  }
  restore_identities(saved, settings.path_map);
  descriptors.take_locks();
  for (const auto& [old_path, old_inode] : saved.being_written) {
    const std::string path = journal::moved_path(settings.path_map, old_path);
    state->written.add(path, base::inode_at(path));
  }
  // Only now: a preloaded library that stands in for stat may keep a lock in shared memory.
  start_recording(*state, saved, newest_period(settings.dir, saved.checkpoint));
}

void end_restart() {
  const Locked state;
  end_meetings(*state);
}

void declare_mpi_file(const char* name) {
  if (!is_on() || name == nullptr) return;
  const Locked state;
  // ROMIO takes a prefix such as "ufs:" for the kind of file system.
  const std::string_view whole = name;
  for (const std::string_view spelling : {whole, whole.substr(whole.find(':') + 1)}) {
    const auto path =
        base::resolve(AT_FDCWD, present_path(std::string(spelling)).c_str(), base::LastLink::Follow);
    state->mpi_files.emplace(name, path.value_or(""));
  }
  has_mpi_files = true;
}

void forget_mpi_file(const char* name) {
  if (!is_on() || name == nullptr) return;
  const Locked state;
  for (int spelling = 0; spelling < 2; ++spelling) {
    const auto [first, end] = state->mpi_files.equal_range(name);
    if (first != end) state->mpi_files.erase(first);
  }
  has_mpi_files = !state->mpi_files.empty();
}

}  // namespace files

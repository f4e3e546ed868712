#include "process/files/usage.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.hpp"
#include "process/files/state.hpp"
#include "store/checksum.hpp"

namespace process::files {
namespace {

constexpr std::size_t kMostInputs = 64;
constexpr std::size_t kMostOutputs = 64;

// Allocators read the kernel's files as they start, so this must not allocate. Software is not an input.
bool may_be_input(std::string_view path) {
  constexpr std::array<std::string_view, 3> kSystem{"/usr/", "/etc/", "/lib/"};
  const auto starts = [&](std::string_view prefix) { return path.starts_with(prefix); };
  return !is_kernel_path(path) && std::ranges::none_of(kSystem, starts) && !path.ends_with(".pyc") &&
         path.find("/site-packages/") == std::string_view::npos;
}

// The job itself may have changed a file after reading it. A copied directory has new times all over.
bool has_changed(const Input& input, const Status& now, bool moved, std::int64_t cut) {
  if ((!input.is_open && modified_at(now) <= cut) || (input.is_writable && moved)) return false;
  return size_of(now) != input.size || (!moved && modified_at(now) != input.modified);
}

}  // namespace

void Usage::made(const std::string& path) { changed(path); }

void Usage::changed(const std::string& path) {
  inputs.erase(path);
  if (outputs.size() < kMostOutputs) outputs.insert(path);
}

void Usage::removed(const std::string& path) {
  inputs.erase(path);
  outputs.erase(path);
}

void Usage::renamed(const std::string& from, const std::string& to) {
  removed(from);
  changed(to);
}

void Usage::exchanged(const std::string& one, const std::string& other) {
  changed(one);
  changed(other);
}

void Usage::move(const std::vector<base::PathMapping>& map) {
  for (auto& [path, input] : std::exchange(inputs, {})) inputs[moved_path(map, path)] = input;
  for (const std::string& path : std::exchange(outputs, {})) outputs.insert(moved_path(map, path));
}

void note_opened(int fd, const Status& status, const char* given, int flags) {
  // Fortran opens its inputs for writing too, unless it is told not to.
  const bool is_writable = (flags & O_ACCMODE) != O_RDONLY;
  const bool reads = !is_writable || ((flags & (O_ACCMODE | O_APPEND)) == O_RDWR && status.st_size > 0);
  if (!reads || !may_be_input(given)) return;
  const Locked state;
  if (state->usage.inputs.size() >= kMostInputs) return;
  state->usage.inputs[link_target(proc_path(fd))] = {size_of(status), modified_at(status), false,
                                                     is_writable};
}

void save_usage(const State& state, Saved& saved) {
  saved.usage.inputs = state.usage.inputs;
  for (const Description& description : saved.descriptions) {
    const auto* file = std::get_if<NamedFile>(&description.kind);
    if (file != nullptr && S_ISREG(file->status.st_mode) && (description.flags & O_ACCMODE) == O_RDONLY &&
        !is_kernel_path(file->path)) {
      saved.usage.inputs[file->path] = {size_of(file->status), modified_at(file->status), true};
    }
  }
  for (const std::string& path : state.usage.outputs) {
    const std::optional<Status> status = saved.being_written.contains(path) ? std::nullopt : status_of(path);
    if (status && S_ISREG(status->st_mode) && std::ranges::count(state.streams, id_of(*status)) == 0) {
      saved.usage.closed_outputs[path] = size_of(*status);
    }
  }
  // Writes through a mapping change the file's time, and no rollback sets that back.
  for (const SharedMapping& mapping : saved.mappings) {
    if (mapping.may_write) saved.usage.inputs.erase(mapping.path);
  }
}

void warn_of_changed_files(State& state, const Saved& saved, const std::string& epoch_dir) {
  // Many ranks use the same file, and the first to make this mark speaks for all.
  const auto is_first = [&](const std::string& path, const Status& now) {
    const std::string mark =
        fmt::format("{}/changed-{:016x}-{}", epoch_dir, store::checksum(path), modified_at(now));
    const base::ScopedFd made(::open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
    if (made) state.meeting_files.push_back(mark);
    return made || errno != EEXIST;
  };
  for (const auto& [old_path, size] : saved.usage.closed_outputs) {
    const std::string path = moved_path(state.settings.path_map, old_path);
    const std::optional<Status> now = status_of(path);
    if (now && size_of(*now) != size && !state.excluded.contains(path) && is_first(path, *now)) {
      base::warn("{} has gone from {} to {} bytes since the checkpoint, and that is not rolled back", path,
                 size, size_of(*now));
    }
  }
  for (const auto& [old_path, input] : saved.usage.inputs) {
    const std::string path = moved_path(state.settings.path_map, old_path);
    const std::optional<Status> now = status_of(path);
    if (now && !state.excluded.contains(path) && has_changed(input, *now, path != old_path, saved.time) &&
        is_first(path, *now)) {
      base::warn("the input {} has changed since the checkpoint; the job keeps what it had read of it", path);
    }
  }
}

}  // namespace process::files

#include "files/usage/changes.hpp"

#include <fcntl.h>

#include "files/standard_streams.hpp"
#include "files/state.hpp"
#include "job/journal_place.hpp"
#include "journal/log_file.hpp"
#include "journal/paths.hpp"
#include "store/disk.hpp"

namespace files {
namespace {

// Each entry is the change and the two paths, with a zero byte after each path: an interposer appends it in
// one write, and the rank reads while the last may be unfinished. A file is left for the next at half of
// `ulimit -f`, since several children may write at once.
std::string trail_path(State& state, std::size_t part) {
  const PeriodLogs& logs = state.journal->logs();
  return fmt::format("{}/{}{}-{}", job::JournalPlace(state.settings.dir).period_dir(logs.period()),
                     journal::kChildrenPrefix, logs.rank(), part);
}

void add_to_trail(State& state, const std::string& entry) {
  for (std::size_t part = 0;; ++part) {
    const std::string path = trail_path(state, part);
    const base::ScopedFd file = store::open_private(path.c_str(), O_WRONLY | O_APPEND);
    const std::optional<base::Status> status = base::status_of(file.get());
    if (!file || !status) base::fail_errno("cannot open {}", path);
    if (entry.size() > journal::largest_file() / 2) return;
    if (base::size_of(*status) + entry.size() > journal::largest_file() / 2) continue;
    return store::write_to(file.get(), std::as_bytes(std::span(entry)), path);
  }
}

void apply_change(State& state, Change change, const std::string& path, const std::string& other,
                  ino_t inode = 0) {
  if (change == Change::ReadInput) return add_childs_input(std::string_view(path).substr(1));
  if (change == Change::Read) {
    if (const std::optional<base::Status> status = base::status_of(path)) state.usage.read(path, *status);
    return;
  }
  const auto sync_later = [&](const std::string& name, ino_t known) {
    if (!name.empty() && !state.excluded.contains(name))
      state.written.add(name, known != 0 ? known : base::inode_at(name));
  };
  if (change != Change::Removed && change != Change::Renamed) {
    sync_later(path, inode);
  } else if (!state.excluded.contains(path)) {
    state.written.remove(path);
  }
  sync_later(other, 0);
  if (change == Change::Made) state.usage.made(path);
  if (change == Change::Written) state.usage.changed(path);
  if (change == Change::Appended) state.usage.appended(path);
  if (change == Change::Removed) state.usage.removed(path);
  if (change == Change::Renamed) state.usage.renamed(path, other);
  if (change == Change::Exchanged) state.usage.exchanged(path, other);
}

}  // namespace

void note_change(State& state, Change change, const std::string& path, const std::string& other,
                 ino_t inode) noexcept {
  if (!state.journal) return;
  PeriodLogs& logs = state.journal->logs();
  if (!state.is_descendant) {
    // The rank may be passing on what a child has made.
    if (change == Change::Renamed || change == Change::Removed) catch_up_with_children(state);
    return apply_change(state, change, path, other, inode);
  }
  if (journal::is_kernel_path(path)) return;
  if (change != Change::ReadInput) apply_change(state, change, path, other, inode);
  const std::string entry = static_cast<char>(change) + path + '\0' + other + '\0';
  logs.attempt([&] { logs.insist([&] { add_to_trail(state, entry); }); });
}

void report_inputs(State& state) noexcept {
  constexpr std::size_t kMostReported = 128;
  const std::vector<std::string> inputs = state.usage.inputs();
  std::string entries;
  for (const std::string& path : std::span(inputs).first(std::min(inputs.size(), kMostReported)))
    entries += static_cast<char>(Change::Read) + path + '\0' + '\0';
  PeriodLogs& logs = state.journal->logs();
  if (!entries.empty()) logs.attempt([&] { logs.insist([&] { add_to_trail(state, entries); }); });
}

void catch_up_with_children(State& state) noexcept {
  if (!state.has_started_children || !state.journal) return;
  PeriodLogs& logs = state.journal->logs();
  logs.attempt([&] { logs.insist([&] { learn_childrens_changes(state); }); });
}

void learn_childrens_changes(State& state) {
  if (state.is_descendant || !state.has_started_children || !state.journal ||
      state.journal->logs().is_early())
    return;
  for (std::size_t part = 0;; ++part) {
    journal::LogReader trail(trail_path(state, part));
    if (!trail.exists()) return;
    if (part == state.changes_read.size()) state.changes_read.push_back(0);
    std::uint64_t& position = state.changes_read[part];
    std::string text(trail.size() - std::min(position, trail.size()), '\0');
    trail.read(text, position);
    for (std::string_view rest = text;;) {
      const std::size_t middle = rest.find('\0');
      const std::size_t end = middle == std::string_view::npos ? middle : rest.find('\0', middle + 1);
      if (end == std::string_view::npos) break;
      if (middle > 1) {
        apply_change(state, static_cast<Change>(rest[0]), std::string(rest.substr(1, middle - 1)),
                     std::string(rest.substr(middle + 1, end - middle - 1)));
      }
      rest.remove_prefix(end + 1);
      position += end + 1;
    }
  }
}

}  // namespace files

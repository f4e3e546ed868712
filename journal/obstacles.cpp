#include "journal/obstacles.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/paths.hpp"
#include "journal/appends.hpp"
#include "journal/visits.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace journal {
namespace {

// What the records say about the thing that is at one path now.
struct History {
  bool is_new = false;     // it did not exist at the cut, so the rollback needs nothing of it
  bool is_needed = false;  // it did, and has records
  bool is_forced = false;  // the rollback overwrites it, whoever has written to it
  bool is_in_place = false;
  bool is_mapped = false;
  std::optional<std::uint64_t> length{};  // from its oldest Length record
  std::uint64_t saved_end = 0;
  std::map<std::uint64_t, std::pair<const std::string*, const StoredRecord*>>
      blocks{};  // oldest, with their logs
  std::vector<const StoredRecord*> appends{};
};

class Histories {
 public:
  Histories(const std::function<bool(const std::string&)>& is_left_alone, std::vector<Obstacle>& obstacles)
      : is_left_alone_(is_left_alone), obstacles_(obstacles) {}

  const std::map<std::string, History>& by_path() const { return by_path_; }

  void add(const Section& section, std::size_t index) {
    const Step& step = section.steps[index];
    const Record& record = step.stored.record;
    if (record.fact == Fact::Note) obstacles_.push_back({Obstacle::Kind::Unrecorded, "", record.data});
    if (record.fact == Fact::Note || step.is_held || step.is_void) return;
    switch (record.fact) {
      case Fact::Absent:
        by_path_[record.path] = {.is_new = true, .is_forced = true, .is_in_place = record.mode == kInPlace};
        return;
      case Fact::Removed:
        return add_removal(record);
      case Fact::Renamed:
        return add_rename(record, is_confirmed(section, index));
      case Fact::Made:
      case Fact::MadeDirectory:
        at(record.path).is_new = true;
        if (record.fact == Fact::Made) at(record.path).appends.push_back(&step.stored);
        return;
      case Fact::Mapped:
        at(record.path).is_mapped = true;
        return;
      case Fact::Lost:
        if (at(record.path).is_new || is_left_alone_(record.path)) return;
        obstacles_.push_back({Obstacle::Kind::Unrecorded, record.path,
                              fmt::format("{} was changed afterwards, and {}", record.path, record.data)});
        return;
      case Fact::Listed:
      case Fact::Permissions:
        return;
      default:
        return add_write(step.stored, section.logs[step.log]);
    }
  }

 private:
  // Only a rename that succeeded is followed by a record for its old name.
  static bool is_confirmed(const Section& section, std::size_t index) {
    const auto later = std::span(section.steps).subspan(index + 1);
    const auto next = std::ranges::find(later, section.steps[index].log, &Step::log);
    return next != later.end() && next->stored.record.fact == Fact::Absent &&
           next->stored.record.path == section.steps[index].stored.record.path;
  }

  History& at(const std::string& path) {
    if (const auto known = by_path_.find(path); known != by_path_.end()) return known->second;
    bool is_new = false;
    for (std::string above = base::parent_of(path); !is_new && above != base::parent_of(above);
         above = base::parent_of(above)) {
      const auto known = by_path_.find(above);
      if (known != by_path_.end() && known->second.is_needed) break;
      is_new = known != by_path_.end() && known->second.is_new;
    }
    return by_path_[path] = {.is_new = is_new};
  }

  void add_write(const StoredRecord& stored, const std::string& log) {
    const Record& record = stored.record;
    History& history = at(record.path);
    history.is_needed = !history.is_new;
    if (record.fact == Fact::Appending) return history.appends.push_back(&stored);
    if (!std::exchange(history.is_forced, true)) history.is_in_place = record.mode == kInPlace;
    if (record.fact == Fact::Length && !history.length) history.length = record.number;
    if (record.fact != Fact::Bytes) return;
    history.saved_end = std::max(history.saved_end, end_of_bytes(stored));
    history.blocks.try_emplace(record.number, &log, &stored);
  }

  void add_removal(const Record& record) {
    const bool is_kept = S_ISREG(record.mode) && !record.data.empty();
    if (is_kept && !at(record.path).is_new && !is_left_alone_(record.path) &&
        !store::is_present(record.data)) {
      obstacles_.push_back(
          {Obstacle::Kind::Unrecorded, record.path,
           fmt::format("the job removed {}, and its copy {} is missing", record.path, record.data)});
    }
    // Removing a directory often fails, and leaves old files in it.
    by_path_[record.path] = {.is_new = !S_ISDIR(record.mode) || at(record.path).is_new, .is_forced = true};
  }

  std::vector<std::pair<std::string, History>> take_tree(const std::string& top) {
    std::vector<std::pair<std::string, History>> tree;
    for (auto entry = by_path_.lower_bound(top); entry != by_path_.end() && entry->first.starts_with(top);) {
      if (!base::is_within(entry->first, top)) {
        ++entry;
        continue;
      }
      tree.emplace_back(entry->first.substr(top.size()), std::move(entry->second));
      entry = by_path_.erase(entry);
    }
    return tree;
  }

  void add_rename(const Record& record, bool is_confirmed) {
    History& moved = at(record.path);
    moved.is_needed = !moved.is_new;
    auto tree = take_tree(record.path);
    if (is_confirmed) take_tree(record.data);
    // Otherwise it is under either name.
    for (auto& [rest, history] : tree) {
      if (is_confirmed) {
        by_path_[record.data + rest] = std::move(history);
      } else if (history.is_new) {
        by_path_[record.path + rest] = {
            .is_new = true, .is_forced = history.is_forced, .is_in_place = history.is_in_place};
      }
    }
  }

  const std::function<bool(const std::string&)>& is_left_alone_;
  std::vector<Obstacle>& obstacles_;
  std::map<std::string, History> by_path_;
};

// As when the job's script has copied it from its original again.
bool is_as_at_cut(const std::string& path, const History& history, const base::Status& status) {
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return history.length == base::size_of(status) &&
         std::ranges::all_of(history.blocks, [&](const auto& block) {
           const std::string old = read_data(*block.second.first, *block.second.second);
           std::string now(old.size(), '\0');
           return store::read_at(file.get(), std::as_writable_bytes(std::span(now)), block.first) &&
                  now == old;
         });
}

std::optional<Obstacle> obstacle_in_appends(const std::string& path, const History& history) {
  base::ScopedFd opened(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!opened) return std::nullopt;
  const AppendedFile file(std::move(opened), path);
  for (const StoredRecord* step : history.appends) {
    if (step != history.appends.back() && step->lost_until) continue;  // later periods' appends follow these
    const OwnBytes own = file.find(*step);
    if (own.obstacle.empty()) continue;
    return Obstacle{own.extents.empty() ? Obstacle::Kind::Edited : Obstacle::Kind::Entangled, path,
                    fmt::format("as for {}, {}", path, own.obstacle)};
  }
  return std::nullopt;
}

// One that is only ever written anew, without locks, holds nothing but its last writer's.
bool is_shared_with_others(const std::string& path, const History& history,
                           std::span<const Section> sections) {
  const Company company = company_in(path, sections);
  return company.has_changed_file && (history.is_in_place || company.takes_turns);
}

std::optional<Obstacle> obstacle_at(const std::string& path, const History& history, bool has_changed_since,
                                    std::span<const Section> sections) {
  const std::optional<base::Status> status = base::status_of(path);
  if (!status && history.is_needed) return Obstacle{Obstacle::Kind::Missing, path, path + " is missing"};
  if (!status || !S_ISREG(status->st_mode)) return std::nullopt;
  if (!history.is_forced) return history.appends.empty() ? std::nullopt : obstacle_in_appends(path, history);
  if (history.is_needed && std::max(base::size_of(*status), history.saved_end) < history.length.value_or(0)) {
    return Obstacle{Obstacle::Kind::Edited, path,
                    fmt::format("something else has cut {} from {} to {} bytes", path, *history.length,
                                base::size_of(*status))};
  }
  if (history.is_mapped || !(has_changed_since || is_shared_with_others(path, history, sections)) ||
      is_as_at_cut(path, history, *status))
    return std::nullopt;
  if (!has_changed_since) {
    return Obstacle{
        Obstacle::Kind::Entangled, path,
        fmt::format("the job changed {}, and so did something else at about the same time", path)};
  }
  return Obstacle{history.is_in_place ? Obstacle::Kind::Entangled : Obstacle::Kind::Edited, path,
                  fmt::format("the job changed {}, and so has something else since the job ended", path)};
}

}  // namespace

std::vector<Obstacle> find_obstacles(std::span<const Section> sections, const Activity& activity,
                                     const std::function<bool(const std::string&)>& is_left_alone,
                                     const std::function<bool(const std::string&)>& was_moved) {
  std::vector<Obstacle> obstacles;
  Histories histories(is_left_alone, obstacles);
  for (const Section& section : sections) {
    for (std::size_t index = 0; index < section.steps.size(); ++index) histories.add(section, index);
  }
  // A rollback that was cut short has passed these checks, and has left the files between two steps.
  if (std::ranges::any_of(sections, &Section::has_begun)) return obstacles;
  for (const auto& [path, history] : histories.by_path()) {
    if (is_left_alone(path)) continue;
    const bool has_changed_since = history.is_forced && !was_moved(path) && activity.has_changed_since(path);
    if (auto obstacle = obstacle_at(path, history, has_changed_since, sections))
      obstacles.push_back(std::move(*obstacle));
  }
  return obstacles;
}

}  // namespace journal

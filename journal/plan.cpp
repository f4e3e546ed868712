#include "journal/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/temporary_dirs.hpp"
#include "job/place.hpp"
#include "journal/paths.hpp"
#include "platform/processes.hpp"

namespace journal {
namespace {

bool changes_entry(Fact fact) {
  return fact == Fact::Renamed || fact == Fact::Absent || fact == Fact::Removed || fact == Fact::Made ||
         fact == Fact::MadeDirectory;
}

bool changes_files(Fact fact) { return fact != Fact::Note && fact != Fact::Mapped; }

}  // namespace

RollbackPlan::RollbackPlan(const base::Settings& settings, std::vector<Section> sections,
                           const Activity& activity, bool starts_afresh)
    : settings_(settings),
      excluded_(settings),
      sections_(std::move(sections)),
      starts_afresh_(starts_afresh) {
  if (sections_.empty()) return;
  launch_outputs_ = platform::printed_files();
  for (const std::string& directory : activity.temporary_dirs())
    temporary_dirs_.push_back(moved_path(settings_.path_map, directory));
  for (Section& section : sections_) {
    section.load();
    for (const std::string& log : section.damaged_logs)
      weigh({Obstacle::Kind::Unrecorded, "", log + " is damaged"});
    for (Step& step : section.steps) locate(step.stored.record, section);
  }
  hold_steps_for_missing_paths();
  hold_steps_before_held_renames();
  const auto was_moved = [&](const std::string& path) {
    return std::ranges::any_of(settings_.path_map,
                               [&](const auto& mapping) { return base::is_within(path, mapping.to); });
  };
  const auto stays = [&](const std::string& path) { return is_left_alone(path); };
  for (Obstacle& obstacle : find_obstacles(sections_, activity, stays, was_moved)) weigh(std::move(obstacle));
}

void RollbackPlan::weigh(Obstacle obstacle) {
  if (excluded_.contains("/") || (obstacle.kind == Obstacle::Kind::Missing && may_vanish(obstacle.path)))
    return;
  if (obstacle.kind == Obstacle::Kind::Edited || obstacle.kind == Obstacle::Kind::Entangled)
    staying_.insert(obstacle.path);
  if (starts_afresh_ && obstacle.kind == Obstacle::Kind::Edited) {
    edited_.insert(obstacle.path);
  } else {
    obstacles_.push_back(std::move(obstacle));
  }
}

bool RollbackPlan::may_vanish(const std::string& path) const {
  if (starts_afresh_ || sections_.front().domain != kSharedDomain) return true;
  // A job may live in /tmp.
  const std::string home = base::parent_of(settings_.dir);
  std::string here = base::link_target("/proc/self/cwd");
  // But one that works in its allocation's temporary directory loses that with the allocation.
  const auto holds_job = [&](const std::string& directory) {
    return !base::is_common_dir(directory) && base::is_within(here, directory);
  };
  if (std::ranges::any_of(temporary_dirs_, holds_job)) here = home;
  for (std::string above = path; above != base::parent_of(above); above = base::parent_of(above)) {
    if (above == home || above == here) return false;
    if (std::ranges::count(temporary_dirs_, above) != 0 && !base::is_within(home, above)) return true;
    if (base::is_common_dir(above)) return true;
  }
  return false;
}

bool RollbackPlan::is_to_be_undone(const Step& step) const {
  const Record& record = step.stored.record;
  return changes_files(record.fact) && !step.is_held && !step.is_void && !is_left_alone(record.path);
}

// Makes the record's paths those of today.
void RollbackPlan::locate(Record& record, const Section& section) const {
  if (record.fact == Fact::Note) return;
  record.path = record.path.starts_with('/') ? moved_path(settings_.path_map, record.path)
                                             : fmt::format("{}/{}", settings_.dir, record.path);
  if (record.fact == Fact::Renamed) record.data = moved_path(settings_.path_map, record.data);
  if (record.fact == Fact::Removed && S_ISREG(record.mode) && !record.data.empty()) {
    record.data = fmt::format("{}/{}", section.directory, record.data);
  }
}

bool RollbackPlan::is_left_alone(const std::string& path) const {
  const std::optional<base::Status> status = base::status_of(path);
  if (job::Place(settings_.dir).is_bookkeeping(path)) return !status;  // a kept link whose period has expired
  return excluded_.contains(path) || staying_.contains(path) ||
         (status && launch_outputs_.contains(base::id_of(*status)));
}

// A path is missing if it, or a directory above it, is gone, and the job has not made, removed or renamed
// that.
void RollbackPlan::hold_steps_for_missing_paths() {
  std::set<std::string> explained;
  for (const Section& section : sections_) {
    for (const Step& step : section.steps) {
      const Record& record = step.stored.record;
      if (record.fact == Fact::Renamed) explained.insert(record.data);
      if (changes_entry(record.fact)) explained.insert(record.path);
    }
  }
  std::set<std::string> missing;
  const auto check = [&](Step& step, std::string path) {
    if (is_left_alone(path) || base::status_of(path)) return;
    while (!base::status_of(base::parent_of(path))) path = base::parent_of(path);
    for (std::string above = path; above != base::parent_of(above); above = base::parent_of(above)) {
      if (explained.contains(above)) return;
    }
    (may_vanish(path) ? step.is_void : step.is_held) = true;
    missing.insert(path);
  };
  for (Section& section : sections_) {
    for (Step& step : section.steps) {
      const Record& record = step.stored.record;
      if (changes_files(record.fact) && record.fact != Fact::Permissions) check(step, record.path);
      if (record.fact == Fact::Renamed) check(step, record.data);
    }
  }
  for (const std::string& path : missing) weigh({Obstacle::Kind::Missing, path, path + " is missing"});
}

// Until a rename is undone, its two names do not lead to the files that older records mean.
void RollbackPlan::hold_steps_before_held_renames() {
  std::set<std::string> names;
  const auto is_tied = [&](const std::string& path) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return base::is_within(path, name) || base::is_within(name, path);
    });
  };
  for (auto section = sections_.rbegin(); section != sections_.rend(); ++section) {
    for (std::size_t left = section->steps.size(); left > 0; --left) {
      Step& step = section->steps[left - 1];
      const Record& record = step.stored.record;
      const bool is_rename = record.fact == Fact::Renamed;
      if ((is_tied(record.path) || (is_rename && is_tied(record.data))) && is_to_be_undone(step))
        step.is_held = true;
      if (step.is_held && is_rename) names.insert({record.path, record.data});
    }
  }
}

}  // namespace journal

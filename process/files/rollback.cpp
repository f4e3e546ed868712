#include "process/files/rollback.hpp"

#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/error.hpp"
#include "base/hold_point.hpp"
#include "base/log.hpp"
#include "process/files/epochs.hpp"
#include "process/files/proc.hpp"
#include "process/files/section.hpp"
#include "process/files/undo.hpp"
#include "store/disk.hpp"
#include "store/layout.hpp"

namespace process::files {
namespace {

constexpr std::size_t kMostWarnings = 20;
constexpr const char* kGoOnRegardless = "To resume with the files as they are, set CKPT_FILES_EXCLUDE=/";

// The regular files that the batch script, the launcher and this process print to.
std::set<FileId> launch_outputs() {
  std::set<FileId> outputs;
  for (int pid = ::getpid(); pid > 0; pid = parent_process(pid)) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      Status status{};
      if (::stat(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
        outputs.insert(id_of(status));
      }
    }
  }
  return outputs;
}

class Rollback {
 public:
  Rollback(const base::Settings& settings, std::uint64_t checkpoint)
      : settings_(settings), checkpoint_(checkpoint), excluded_(settings), undo_(settings.dir, checkpoint) {}

  void plan(int rank) {
    check_epochs(rank);
    find_sections(rank);
    if (sections_.empty()) return;
    launch_outputs_ = launch_outputs();
    for (Section& section : sections_) load(section);
    hold_steps_for_missing_paths();
    hold_steps_before_held_renames();
    refuse_if_lost();
  }

  void carry_out() {
    for (auto section = sections_.rbegin(); section != sections_.rend(); ++section) undo(*section);
    for (const Section& section : sections_) section.retire();
    if (start_of(settings_.dir) == checkpoint_) forget_start(settings_.dir);
    report();
  }

  PendingChanges pending() const {
    PendingChanges changes;
    for (const Section& section : sections_) {
      for (const Step& step : section.steps) changes.paths.insert(step.stored.record.path);
    }
    return changes;
  }

 private:
  bool everything_excluded() const { return excluded_.contains("/"); }

  [[noreturn]] void refuse(const std::string& why, const std::string& way_out = kGoOnRegardless) const {
    base::fail("the job's files cannot be put back as they were at checkpoint {}: {}. {}", checkpoint_, why,
               way_out);
  }

  void check_epochs(int rank) {
    epochs_ = store::journal_ids(settings_.dir);
    std::erase_if(epochs_, [&](std::uint64_t id) { return id < checkpoint_; });
    const std::string first = store::journal_dir(settings_.dir, checkpoint_);
    if (rank == 0 && (epochs_.empty() || epochs_.front() != checkpoint_)) {
      base::warn("{} is missing, so changes that the job made to files after checkpoint {} are not undone",
                 first, checkpoint_);
    }
    if (everything_excluded()) return;
    if (store::exists(fmt::format("{}/{}", first, kOvertakenName))) {
      refuse(
          "an earlier restart has taken them back to an older checkpoint, which 'restart --id' can resume");
    }
    for (const std::uint64_t id : epochs_) {
      if (is_incomplete(store::journal_dir(settings_.dir, id))) {
        refuse(fmt::format("the job could not write to {}", store::journal_dir(settings_.dir, id)));
      }
    }
  }

  void find_sections(int rank) {
    std::map<std::string, int> owners{{kSharedDomain, 0}};
    for (const std::uint64_t id : epochs_) {
      for (Section& section : sections_of(settings_.dir, id)) {
        int& owner = owners.try_emplace(section.domain, INT_MAX).first->second;
        if (owner != 0) {
          for (const std::string& log : section.log_names())
            owner = std::min(owner, static_cast<int>(to_number(log)));
        }
        sections_.push_back(std::move(section));
      }
    }
    std::erase_if(sections_, [&](const Section& section) { return owners[section.domain] != rank; });
  }

  void load(Section& section) const {
    section.load();
    if (!section.damaged_logs.empty() && !everything_excluded())
      refuse(section.damaged_logs.front() + " is damaged");
    for (Step& step : section.steps) locate(step.stored.record, section);
  }

  // A path is missing if it, or a directory above it, is gone, and the job has not made, removed or renamed
  // that.
  void hold_steps_for_missing_paths() {
    std::set<std::string> explained;
    for (const Section& section : sections_) {
      for (const Step& step : section.steps) {
        const Record& record = step.stored.record;
        if (record.fact == Fact::Renamed) explained.insert(record.data);
        if (record.fact == Fact::Renamed || record.fact == Fact::Absent || record.fact == Fact::Removed)
          explained.insert(record.path);
      }
    }
    const auto is_missing = [&](std::string path) {
      if (is_left_alone(path) || status_of(path)) return false;
      while (!status_of(parent_of(path))) path = parent_of(path);
      for (std::string above = path; above != parent_of(above); above = parent_of(above)) {
        if (explained.contains(above)) return false;
      }
      missing_.insert(path);
      return true;
    };
    for (Section& section : sections_) {
      for (Step& step : section.steps) {
        const Record& record = step.stored.record;
        step.is_held = record.fact != Fact::Note &&
                       (is_missing(record.path) || (record.fact == Fact::Renamed && is_missing(record.data)));
      }
    }
  }

  // Until a rename is undone, its two names do not lead to the files that older records mean.
  void hold_steps_before_held_renames() {
    std::set<std::string> names;
    const auto is_tied = [&](const std::string& path) {
      return std::ranges::any_of(
          names, [&](const std::string& name) { return is_within(path, name) || is_within(name, path); });
    };
    for (auto section = sections_.rbegin(); section != sections_.rend(); ++section) {
      for (std::size_t left = section->steps.size(); left > 0; --left) {
        Step& step = section->steps[left - 1];
        const Record& record = step.stored.record;
        const bool is_rename = record.fact == Fact::Renamed;
        if (!step.is_held && record.fact != Fact::Note && !is_left_alone(record.path) &&
            (is_tied(record.path) || (is_rename && is_tied(record.data)))) {
          step.is_held = true;
          waiting_.insert(record.path);
        }
        if (step.is_held && is_rename) names.insert({record.path, record.data});
      }
    }
  }

  // Makes the record's paths those of today.
  void locate(Record& record, const Section& section) const {
    if (record.fact == Fact::Note) return;
    record.path = record.path.starts_with('/') ? moved_path(settings_.path_map, record.path)
                                               : fmt::format("{}/{}", settings_.dir, record.path);
    if (record.fact == Fact::Renamed) record.data = moved_path(settings_.path_map, record.data);
    if (record.fact == Fact::Removed && S_ISREG(record.mode) && !record.data.empty()) {
      record.data = fmt::format("{}/{}", section.directory, record.data);
    }
  }

  bool is_kept_link(const std::string& path) const {
    return path.starts_with(store::job_file(settings_.dir, ""));
  }

  bool is_left_alone(const std::string& path) const {
    const std::optional<Status> status = status_of(path);
    if (is_kept_link(path)) return !status;  // its epoch has expired
    return excluded_.contains(path) || (status && launch_outputs_.contains(id_of(*status)));
  }

  // Before anything is changed. Losing a file's contents does no harm if it did not exist at the cut.
  void refuse_if_lost() const {
    std::set<std::string> created;
    const auto is_new = [&](std::string path) {
      while (!created.contains(path) && path != parent_of(path)) path = parent_of(path);
      return created.contains(path);
    };
    for (const Section& section : sections_) {
      for (const Step& step : section.steps) {
        const Record& record = step.stored.record;
        if (record.fact == Fact::Absent) created.insert(record.path);
        if (record.fact == Fact::Renamed && !is_new(record.path)) {
          std::erase_if(created, [&](const std::string& path) { return is_within(record.data, path); });
        }
        if (record.fact == Fact::Lost && !step.is_held && !is_new(record.path) &&
            !is_left_alone(record.path)) {
          refuse(fmt::format("{} was changed afterwards, and {}", record.path, record.data),
                 fmt::format("To resume with that file as it is, add it to CKPT_FILES_EXCLUDE"));
        }
      }
    }
  }

  void undo(Section& section) {
    bool marked = false;
    for (std::size_t left = section.steps.size(); left > 0; --left) {
      const Step& step = section.steps[left - 1];
      Record record = step.stored.record;
      if (record.fact == Fact::Note) notes_.insert(record.data);
      if (record.fact == Fact::Note || step.is_held || is_left_alone(record.path)) continue;
      if (!std::exchange(marked, true)) mark_later_cuts_overtaken(settings_.dir, section.epoch);
      if (record.fact == Fact::Bytes) record.data = read_data(section.logs[step.log], step.stored);
      if (undo_.needs_fence(record)) record_progress(section, left);
      undo_.apply(record);
      base::hold_point("rollback.step");
    }
    if (!section.steps.empty()) record_progress(section, 0);
  }

  static std::string read_data(const std::string& path, const StoredRecord& stored) {
    const base::ScopedFd log(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string data(stored.data_size, '\0');
    if (!log || !store::read_at(log.get(), std::as_writable_bytes(std::span(data)), stored.data_position)) {
      base::fail_errno("cannot read {}", path);
    }
    return data;
  }

  void record_progress(const Section& section, std::size_t left) {
    undo_.fence();
    section.record_progress(left);
  }

  void report() const {
    for (const std::string& note : notes_) base::warn("{}", note);
    std::size_t warnings = 0;
    std::map<std::string, std::string> doubts = undo_.doubts();
    for (const std::string& path : waiting_)
      doubts[path] = "the job renamed it to or from a path that is missing";
    for (const std::string& path : missing_)
      doubts[path] = "it is missing. If it has moved, start again with CKPT_PATH_MAP";
    for (const auto& [path, doubt] : doubts) {
      if (++warnings <= kMostWarnings) base::warn("{} could not be rolled back: {}", path, doubt);
    }
    if (warnings > kMostWarnings) base::warn("nor could {} more files", warnings - kMostWarnings);
    if (const std::size_t count = undo_.changed().size(); count > 0) {
      const std::string place = undo_.set_aside_place();
      base::info("rolled {} file{} back to checkpoint {}{}{}", count, count == 1 ? "" : "s", checkpoint_,
                 place.empty() ? "" : "; what the job wrote after it is in ", place);
    }
  }

  const base::Settings settings_;
  std::uint64_t checkpoint_;
  Exclusions excluded_;
  Undo undo_;
  std::vector<std::uint64_t> epochs_;
  std::vector<Section> sections_;  // oldest first
  std::set<FileId> launch_outputs_;
  std::set<std::string> notes_;
  std::set<std::string> missing_;
  std::set<std::string> waiting_;  // for one that is missing
};

}  // namespace

std::vector<std::string> find_journal_damage(const std::string& dir, std::uint64_t checkpoint) {
  std::vector<std::string> damage;
  for (const std::uint64_t id : store::journal_ids(dir)) {
    if (id < checkpoint) continue;
    for (Section& section : sections_of(dir, id)) {
      const std::size_t before = damage.size();
      try {
        section.load();
      } catch (const base::Error& error) {
        damage.emplace_back(error.what());
      }
      for (const std::string& log : section.damaged_logs) {
        damage.push_back(
            fmt::format("{} is damaged, so the job's files cannot be rolled back. {}", log, kGoOnRegardless));
      }
      if (!store::exists(section.directory)) damage.resize(before);  // the running job has let it expire
    }
  }
  return damage;
}

bool PendingChanges::touches(std::string path) const {
  while (!paths.contains(path) && path != parent_of(path)) path = parent_of(path);
  return paths.contains(path);
}

PendingChanges pending_changes(const std::string& dir, std::uint64_t checkpoint,
                               const base::Settings& settings) {
  base::Settings here = settings;
  here.dir = dir;
  Rollback rollback(here, checkpoint);
  rollback.plan(0);
  return rollback.pending();
}

std::string why_roll_back_is_refused(const std::string& dir, std::uint64_t checkpoint,
                                     const base::Settings& settings) {
  try {
    std::ignore = plan_roll_back(dir, checkpoint, 0, settings);
  } catch (const base::Error& error) {
    return error.what();
  }
  return {};
}

std::function<void()> plan_roll_back(const std::string& dir, std::uint64_t checkpoint, int rank,
                                     const base::Settings& settings) {
  base::Settings here = settings;
  here.dir = dir;
  const auto rollback = std::make_shared<Rollback>(here, checkpoint);
  rollback->plan(rank);
  return [rollback] { rollback->carry_out(); };
}

}  // namespace process::files

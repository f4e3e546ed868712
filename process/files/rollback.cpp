#include "process/files/rollback.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdio>
#include <memory>

#include "base/error.hpp"
#include "base/hold_point.hpp"
#include "base/log.hpp"
#include "process/files/proc.hpp"
#include "process/files/undo.hpp"
#include "store/disk.hpp"
#include "store/layout.hpp"

namespace process::files {
namespace {

constexpr std::size_t kMostWarnings = 20;
constexpr const char* kGoOnRegardless = "To resume with the files as they are, set CKPT_FILES_EXCLUDE=/";

struct Step {
  StoredRecord stored;
  std::size_t log = 0;
};

// The records of one domain in one epoch.
struct Section {
  std::uint64_t epoch = 0;
  std::string directory;
  std::vector<std::string> logs{};
  std::vector<Step> steps{};  // oldest first; only those still to be undone
};

template <class Number>
Number leading_number(std::string_view text, Number otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

std::vector<std::string> logs_in(const std::string& directory) {
  std::vector<std::string> names = store::entries_of(directory);
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(kLogSuffix); });
  std::ranges::sort(names);
  return names;
}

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
    refuse_if_lost();
  }

  void carry_out() {
    if (sections_.empty()) return;
    for (auto section = sections_.rbegin(); section != sections_.rend(); ++section) undo(*section);
    for (const Section& section : sections_) discard(section);
    report();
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
    std::map<std::string, int> owners;
    for (const std::uint64_t id : epochs_) {
      const std::string epoch = store::journal_dir(settings_.dir, id);
      for (const std::string& domain : store::entries_of(epoch)) {
        const bool shared = domain == kSharedDomain;
        if (!shared && !domain.starts_with(kHostDomainPrefix)) continue;
        sections_.push_back({id, fmt::format("{}/{}", epoch, domain)});
        int& owner = owners.try_emplace(domain, shared ? 0 : INT_MAX).first->second;
        if (shared) continue;
        for (const std::string& log : logs_in(sections_.back().directory)) {
          owner = std::min(owner, leading_number(log, 0));
        }
      }
    }
    std::erase_if(sections_,
                  [&](const Section& section) { return owners[name_of(section.directory)] != rank; });
  }

  void load(Section& section) const {
    const std::optional<std::string> progress = store::read_whole(section.directory + "/left", 32);
    const auto left = leading_number(progress.value_or(""), SIZE_MAX);
    if (left == 0) return;
    for (const std::string& name : logs_in(section.directory)) {
      const std::string& path = section.logs.emplace_back(fmt::format("{}/{}", section.directory, name));
      LogContents contents = read_log(path);
      if (contents.damaged && !everything_excluded()) refuse(path + " is damaged");
      for (StoredRecord& stored : contents.records) {
        locate(stored.record, section);
        section.steps.push_back({std::move(stored), section.logs.size() - 1});
      }
    }
    std::ranges::stable_sort(section.steps, {}, [](const Step& step) { return step.stored.ticket; });
    if (left < section.steps.size()) section.steps.resize(left);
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
        if (record.fact == Fact::Lost && !is_new(record.path) && !is_left_alone(record.path)) {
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
      if (record.fact == Fact::Note || is_left_alone(record.path)) continue;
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
    store::replace_file(section.directory + "/left", fmt::format("{}\n", left));
  }

  // In one step, since the logs without their progress would be undone a second time.
  static void discard(const Section& section) {
    const std::string epoch = parent_of(section.directory);
    const std::string undone = fmt::format("{}/undone-{}", epoch, name_of(section.directory));
    store::remove_tree(undone);
    if (::rename(section.directory.c_str(), undone.c_str()) != 0 && errno != ENOENT) {
      base::fail_errno("cannot remove {}", section.directory);
    }
    store::sync_dir(epoch);
    store::remove_tree(undone);
  }

  void report() const {
    for (const std::string& note : notes_) base::warn("{}", note);
    std::size_t warnings = 0;
    for (const auto& [path, doubt] : undo_.doubts()) {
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
};

}  // namespace

std::function<void()> plan_roll_back(const std::string& dir, std::uint64_t checkpoint, int rank,
                                     const base::Settings& settings) {
  base::Settings here = settings;
  here.dir = dir;
  const auto rollback = std::make_shared<Rollback>(here, checkpoint);
  rollback->plan(rank);
  return [rollback] { rollback->carry_out(); };
}

}  // namespace process::files

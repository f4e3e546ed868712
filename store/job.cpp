#include "store/job.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <utility>

#include "base/hold_point.hpp"
#include "base/log.hpp"
#include "base/temporary_dirs.hpp"
#include "store/catalog.hpp"
#include "store/checksum.hpp"
#include "store/data_sets.hpp"
#include "store/disk.hpp"
#include "store/launch.hpp"
#include "store/moves.hpp"
#include "store/steps.hpp"
#include "store/outage.hpp"

namespace store {
namespace {

std::string exits_dir(const std::string& dir, std::uint64_t launch) {
  return job_file(dir, fmt::format("exits/{:016x}", launch));
}

void set_flag(const std::string& place, const char* name, bool value) {
  const std::string path = place + '/' + name;
  if (exists(path) == value) return;
  if (value) {
    create_private_file(path);
  } else if (::unlink(path.c_str()) != 0) {
    base::fail_errno("cannot remove {}", path);
  }
  sync_dir(place);
}

// Returns true if the file was there already.
bool came_second(const std::string& path) {
  const base::ScopedFd file(open_private(path.c_str(), O_WRONLY | O_EXCL));
  if (!file && errno != EEXIST) base::fail_errno("cannot create {}", path);
  return !file;
}

std::vector<JobIdentity> distinct(const std::vector<JobIdentity>& identities) {
  std::set<std::string> seen;
  std::vector<JobIdentity> result;
  for (const JobIdentity& identity : identities) {
    if (seen.insert(pack_identity(identity)).second) result.push_back(identity);
  }
  return result;
}

// Oldest first, so that a crash half-way leaves the newest one to resume from. Returns whether there was any.
bool supersede_all(const std::string& dir) {
  bool any = false;
  for (const CheckpointId id : committed_ids(dir)) {
    any = any || !exists(checkpoint_dir(dir, id) + '/' + kSupersededName);
    supersede(dir, id);
  }
  return any;
}

void discard_earlier_work(const base::Settings& settings) {
  bool any = supersede_all(settings.dir);
  if (settings.restart == base::RestartPolicy::Never) {
    for (const std::string& name : data_set_names(settings.dir))
      any |= supersede_all(data_set_dir(settings.dir, name));
  }
  if (any && !is_finished(settings.dir)) {
    base::warn(
        "starting afresh because CKPT_RESTART is 'never'; the unfinished job's checkpoints in {} stay until "
        "this run has one",
        settings.dir);
  }
}

void require_every_rank(const std::string& place, int ranks) {
  std::vector<std::string> names = entries_of(place);
  std::ranges::sort(names);
  for (int rank = 0; rank < ranks; ++rank) {
    if (!std::ranges::binary_search(names, index_name(rank))) {
      base::fail("the files of rank {} are not in {}: CKPT_DIR must be on a file system that all hosts share",
                 rank, place);
    }
  }
}

}  // namespace

Job::Job(std::string dir, int keep, JobRecord record, std::unique_ptr<Lock> lock)
    : dir_(std::move(dir)),
      keep_(keep),
      record_(std::move(record)),
      lock_(std::move(lock)),
      token_(lock_token(dir_)),
      launch_(random_id()) {
  for (const auto& ids : {committed_ids(dir_), partial_ids(dir_), journal_ids(dir_)}) {
    if (!ids.empty()) last_id_ = std::max(last_id_, ids.back());
  }
  announce();
  sweep();
}

Job Job::start(const base::Settings& settings, const std::vector<JobIdentity>& identities, int ranks,
               std::string_view mpi) {
  auto lock = std::make_unique<Lock>(settings.dir);
  const Launch launch = decide_launch(settings, identities.at(0), ranks);
  if (launch.action == Launch::Action::Refuse) throw base::Error(launch.message);
  if (launch.action == Launch::Action::Resume) {
    base::fail(
        "{} holds this job already, but the program has started from its beginning. Link it with the library "
        "or preload that, or resume with 'ckptpmpi restart'",
        settings.dir);
  }
  if (is_finished(settings.dir)) mark_data_sets_finished(settings.dir);
  discard_earlier_work(settings);
  set_flag(job_file(settings.dir, ""), kFinishedName, false);
  remove_other_meetings(settings.dir, "");
  JobRecord record{random_id(),
                   ranks,
                   distinct(identities),
                   find_inputs(identities[0]),
                   std::string(mpi),
                   real_path(settings.dir),
                   base::temporary_dirs(environ)};
  return {settings.dir, settings.keep, std::move(record), std::move(lock)};
}

Job Job::resume(const base::Settings& settings, std::string_view mpi) {
  std::optional<JobRecord> record = read_job_record(settings.dir);
  if (!record)
    base::fail("{} is missing or damaged; launch the job again", job_file(settings.dir, kRecordName));
  for (JobIdentity& identity : record->identities) identity = map_identity(identity, settings.path_map);
  for (Input& input : record->inputs) input.path = base::map_path(settings.path_map, input.path);
  record->dir = real_path(settings.dir);
  record->temporary_dirs = base::temporary_dirs(environ);
  record->mpi = mpi;
  return {settings.dir, settings.keep, std::move(*record), nullptr};
}

Job Job::open_data_set(const std::string& job_dir, std::string_view name, int keep, JobRecord record) {
  const std::string dir = data_set_dir(job_dir, name);
  Job job(dir, keep, std::move(record), std::make_unique<Lock>(dir));
  job.images_dir_ = job_dir;
  return job;
}

void Job::announce() const {
  replace_file(job_file(dir_, kRecordName), encode(record_));
  remove_tree(job_file(dir_, "exits"));
  make_private_dir(exits_dir(dir_, launch_));
  if (!contact_.empty()) replace_file(job_file(dir_, kContactName), contact_);
}

void Job::publish_contact(std::string_view contact) {
  contact_ = contact;
  replace_file(job_file(dir_, kContactName), contact_);
}

void Job::require_ownership() {
  if (!is_present(job_file(dir_, "lock"))) {
    base::warn("{} has been emptied while the job runs; setting it up again", dir_);
    lock_.reset();
    lock_ = std::make_unique<Lock>(dir_);
    token_ = lock_token(dir_);
    announce();
  }
  if (lock_token(dir_) != token_) base::fail("another job has taken over {}", dir_);
}

CheckpointId Job::begin() {
  require_ownership();
  sweep();
  // A commit of a data set takes an id for its epoch too.
  if (const auto epochs = journal_ids(dir_); !epochs.empty()) last_id_ = std::max(last_id_, epochs.back());
  const CheckpointId id = reserve();
  make_private_dir(journal_dir(dir_, id));
  make_private_dir(partial_dir(dir_, id));
  return id;
}

void Job::commit(CheckpointId id, const Totals& totals) {
  require_ownership();
  const std::string place = partial_dir(dir_, id);
  require_every_rank(place, record_.ranks);
  // A named file that changes while the job runs is one of its outputs.
  if (auto& inputs = record_.inputs; !inputs.empty()) {
    inputs.erase(std::remove_if(inputs.begin() + 1, inputs.end(), has_changed), inputs.end());
  }
  const Manifest manifest{id, record_, totals, static_cast<std::uint64_t>(std::time(nullptr)), CKPT_VERSION};
  replace_file(place + '/' + kManifestName, encode(manifest));
  base::hold_point("commit.manifest_written");
  if (!images_dir_.empty()) supersede_all(images_dir_);
  if (::rename(place.c_str(), checkpoint_dir(dir_, id).c_str()) != 0)
    base::fail_errno("cannot commit {}", place);
  sync_dir(dir_);
  base::hold_point("commit.renamed");
  try {
    drop_expired();
  } catch (const base::Error& error) {
    base::warn("old checkpoints stay for now: {}", error.what());
  }
}

void Job::drop_expired() const {
  const std::vector<Checkpoint> checkpoints = list_checkpoints(dir_);
  int kept = 0;
  for (auto checkpoint = checkpoints.rbegin(); checkpoint != checkpoints.rend(); ++checkpoint) {
    if (kept < keep_ && !checkpoint->superseded) {
      kept += checkpoint->manifest ? 1 : 0;
      continue;
    }
    const std::string place = checkpoint_dir(dir_, checkpoint->id);
    if (::rename(place.c_str(), partial_dir(dir_, checkpoint->id).c_str()) != 0) {
      base::fail_errno("cannot remove {}", place);
    }
  }
}

void Job::abandon(CheckpointId id) const noexcept { remove_tree(partial_dir(dir_, id)); }

void Job::sweep() const noexcept {
  try {
    if (lock_token(dir_) != token_) return;
    const std::vector<CheckpointId> dropped = partial_ids(dir_);
    // No file may go while a power cut could still bring its checkpoint's name back.
    if (!dropped.empty()) sync_dir(dir_);
    for (const CheckpointId id : dropped) remove_tree(partial_dir(dir_, id));

    const std::vector<Checkpoint> kept = list_checkpoints(dir_);
    for (const CheckpointId id : journal_ids(dir_)) {
      if (!kept.empty() && id < kept.front().id) remove_tree(journal_dir(dir_, id));
    }
    std::set<std::string> needed{blob_dir(dir_, record_.run)};
    for (const Checkpoint& checkpoint : kept) {
      if (!checkpoint.manifest) return;  // its run is unknown
      needed.insert(blob_dir(dir_, checkpoint.manifest->job.run));
    }
    const std::string blobs = job_file(dir_, kBlobsName) + '/';
    for (const std::string& run : entries_of(blobs)) {
      if (!needed.contains(blobs + run)) remove_tree(blobs + run);
    }
  } catch (const std::exception& error) {
    base::log_line(base::LogLevel::Warn, error.what());
  }
}

void Job::forget_after_restart() {
  if (lock_) lock_->forget_after_restart();
}

void supersede(const std::string& dir, CheckpointId id) {
  set_flag(checkpoint_dir(dir, id), kSupersededName, true);
}

void supersede_others(const std::string& dir, const Manifest& manifest) {
  set_flag(checkpoint_dir(dir, manifest.id), kSupersededName, false);
  for (const Checkpoint& other : list_checkpoints(dir)) {
    const bool other_run = other.manifest && other.manifest->job.run != manifest.job.run;
    if (other.id > manifest.id || other_run) supersede(dir, other.id);
  }
}

void adopt(const std::string& dir, const Manifest& manifest) {
  supersede_others(dir, manifest);
  replace_file(job_file(dir, kRecordName), encode(manifest.job));
  const StepId step = step_of_run(dir, manifest.job.run);
  for (const StepId later : step_ids(dir)) {
    if (later > step) remove_tree(step_dir(dir, later));
  }
  if (step != 0) set_flag(step_dir(dir, step), kFinishedName, false);
  set_flag(job_file(dir, ""), kFinishedName, false);
}

// The ranks climb a binary tree of files. At each node the first to arrive stops and the second goes on, so
// whoever passes the root knows that all have come, after two files a rank and with no counting.
void record_success(const std::string& dir, std::uint64_t launch, int rank, int ranks) noexcept {
  try {
    const std::string place = exits_dir(dir, launch);
    if (!exists(place) || came_second(fmt::format("{}/{}", place, rank))) return;
    for (int width = 1; width < ranks; width *= 2) {
      const int first = rank - rank % (2 * width);
      if (first + width < ranks && !came_second(fmt::format("{}/{}+{}", place, first, 2 * width))) return;
    }
    if (const StepId step = newest_step(dir); step != 0) set_flag(step_dir(dir, step), kFinishedName, true);
    set_flag(job_file(dir, ""), kFinishedName, true);
    remove_tree(place);
  } catch (const std::exception& error) {
    base::warn("rank {} could not record that it has finished, so the next launch may resume the job: {}",
               rank, error.what());
  }
}

}  // namespace store

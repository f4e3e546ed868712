#include "job/job.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <utility>

#include "base/hold_point.hpp"
#include "base/log.hpp"
#include "base/temporary_dirs.hpp"
#include "job/data_sets.hpp"
#include "job/launch.hpp"
#include "job/layout.hpp"
#include "job/moves.hpp"
#include "job/steps.hpp"
#include "store/catalog.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace job {
namespace {

std::string exits_dir(const std::string& dir, std::uint64_t launch) {
  return store::job_file(dir, fmt::format("exits/{:016x}", launch));
}

void set_flag(const std::string& place, const char* name, bool value) {
  const std::string path = place + '/' + name;
  if (store::exists(path) == value) return;
  if (value) {
    store::create_private_file(path);
  } else if (::unlink(path.c_str()) != 0) {
    base::fail_errno("cannot remove {}", path);
  }
  store::sync_dir(place);
}

// Returns true if the file was there already.
bool came_second(const std::string& path) {
  return store::write_through_outage([&] {
    const base::ScopedFd file(store::open_private(path.c_str(), O_WRONLY | O_EXCL));
    if (!file && errno != EEXIST) base::fail_errno("cannot create {}", path);
    return !file;
  });
}

std::vector<store::JobIdentity> distinct(const std::vector<store::JobIdentity>& identities) {
  std::set<std::string> seen;
  std::vector<store::JobIdentity> result;
  for (const store::JobIdentity& identity : identities) {
    if (seen.insert(store::pack_identity(identity)).second) result.push_back(identity);
  }
  return result;
}

// Oldest first, so that a crash half-way leaves the newest one to resume from. Returns whether there was any.
bool supersede_all(const std::string& dir) {
  bool any = false;
  for (const store::CheckpointId id : store::committed_ids(dir)) {
    any = any || !store::exists(store::checkpoint_dir(dir, id) + '/' + store::kSupersededName);
    supersede(dir, id);
  }
  return any;
}

void discard_earlier_work(const base::Settings& settings) {
  bool any = supersede_all(settings.dir);
  if (settings.restart == base::RestartPolicy::Never) {
    for (const std::string& name : store::data_set_names(settings.dir))
      any |= supersede_all(store::data_set_dir(settings.dir, name));
  }
  if (any && !store::is_finished(settings.dir)) {
    base::warn(
        "starting afresh because CKPT_RESTART is 'never'; the unfinished job's checkpoints in {} stay until "
        "this run has one",
        settings.dir);
  }
}

void require_every_rank(const std::string& place, int ranks) {
  std::vector<std::string> names = store::entries_of(place);
  std::ranges::sort(names);
  for (int rank = 0; rank < ranks; ++rank) {
    if (!std::ranges::binary_search(names, store::index_name(rank))) {
      base::fail("the files of rank {} are not in {}: CKPT_DIR must be on a file system that all hosts share",
                 rank, place);
    }
  }
}

}  // namespace

Job::Job(std::string dir, int keep, store::JobRecord record, std::unique_ptr<Lock> lock)
    : dir_(std::move(dir)),
      keep_(keep),
      record_(std::move(record)),
      lock_(std::move(lock)),
      token_(lock_token(dir_)),
      launch_(store::random_id()) {
  for (const auto& ids : {store::committed_ids(dir_), store::partial_ids(dir_), journal_ids(dir_)}) {
    if (!ids.empty()) last_id_ = std::max(last_id_, ids.back());
  }
  announce();
  sweep();
}

Job Job::start(const base::Settings& settings, const std::vector<store::JobIdentity>& identities, int ranks,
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
  if (store::is_finished(settings.dir)) mark_data_sets_finished(settings.dir);
  discard_earlier_work(settings);
  set_flag(store::job_file(settings.dir, ""), store::kFinishedName, false);
  remove_other_meetings(settings.dir, "");
  store::JobRecord record{store::random_id(),
                          ranks,
                          distinct(identities),
                          store::find_inputs(identities[0]),
                          std::string(mpi),
                          real_path(settings.dir),
                          base::temporary_dirs(environ)};
  return {settings.dir, settings.keep, std::move(record), std::move(lock)};
}

Job Job::resume(const base::Settings& settings, std::string_view mpi) {
  std::optional<store::JobRecord> record = store::read_job_record(settings.dir);
  if (!record)
    base::fail("{} is missing or damaged; launch the job again",
               store::job_file(settings.dir, store::kRecordName));
  for (store::JobIdentity& identity : record->identities)
    identity = store::map_identity(identity, settings.path_map);
  for (store::Input& input : record->inputs) input.path = base::map_path(settings.path_map, input.path);
  record->dir = real_path(settings.dir);
  record->temporary_dirs = base::temporary_dirs(environ);
  record->mpi = mpi;
  return {settings.dir, settings.keep, std::move(*record), nullptr};
}

Job Job::open_data_set(const std::string& job_dir, std::string_view name, int keep, store::JobRecord record) {
  const std::string dir = store::data_set_dir(job_dir, name);
  Job job(dir, keep, std::move(record), std::make_unique<Lock>(dir));
  job.images_dir_ = job_dir;
  return job;
}

void Job::announce() const {
  store::replace_file(store::job_file(dir_, store::kRecordName), store::encode(record_));
  store::remove_tree(store::job_file(dir_, "exits"));
  store::make_private_dir(exits_dir(dir_, launch_));
  if (!contact_.empty()) store::replace_file(store::job_file(dir_, store::kContactName), contact_);
}

void Job::publish_contact(std::string_view contact) {
  contact_ = contact;
  store::replace_file(store::job_file(dir_, store::kContactName), contact_);
}

void Job::require_ownership() {
  if (!store::is_present(store::job_file(dir_, "lock"))) {
    base::warn("{} has been emptied while the job runs; setting it up again", dir_);
    lock_.reset();
    lock_ = std::make_unique<Lock>(dir_);
    token_ = lock_token(dir_);
    announce();
  }
  if (lock_token(dir_) != token_) base::fail("another job has taken over {}", dir_);
}

store::CheckpointId Job::begin() {
  require_ownership();
  sweep();
  // A commit of a data set takes an id for its period too.
  if (const auto periods = journal_ids(dir_); !periods.empty()) last_id_ = std::max(last_id_, periods.back());
  const store::CheckpointId id = reserve();
  store::make_private_dir(journal_dir(dir_, id));
  store::make_private_dir(store::partial_dir(dir_, id));
  return id;
}

void Job::commit(store::CheckpointId id, const store::Totals& totals) {
  require_ownership();
  const std::string place = store::partial_dir(dir_, id);
  require_every_rank(place, record_.ranks);
  // A named file that changes while the job runs is one of its outputs.
  if (auto& inputs = record_.inputs; !inputs.empty()) {
    inputs.erase(std::remove_if(inputs.begin() + 1, inputs.end(), store::has_changed), inputs.end());
  }
  const store::Manifest manifest{id, record_, totals, static_cast<std::uint64_t>(std::time(nullptr)),
                                 CKPT_VERSION};
  store::replace_file(place + '/' + store::kManifestName, store::encode(manifest));
  base::hold_point("commit.manifest_written");
  if (!images_dir_.empty()) supersede_all(images_dir_);
  if (::rename(place.c_str(), store::checkpoint_dir(dir_, id).c_str()) != 0)
    base::fail_errno("cannot commit {}", place);
  store::sync_dir(dir_);
  base::hold_point("commit.renamed");
  try {
    drop_expired();
  } catch (const base::Error& error) {
    base::warn("old checkpoints stay for now: {}", error.what());
  }
}

void Job::drop_expired() const {
  const std::vector<store::Checkpoint> checkpoints = store::list_checkpoints(dir_);
  int kept = 0;
  for (auto checkpoint = checkpoints.rbegin(); checkpoint != checkpoints.rend(); ++checkpoint) {
    if (kept < keep_ && !checkpoint->superseded) {
      kept += checkpoint->manifest ? 1 : 0;
      continue;
    }
    const std::string place = store::checkpoint_dir(dir_, checkpoint->id);
    if (::rename(place.c_str(), store::partial_dir(dir_, checkpoint->id).c_str()) != 0) {
      base::fail_errno("cannot remove {}", place);
    }
  }
}

void Job::abandon(store::CheckpointId id) const noexcept { store::remove_tree(store::partial_dir(dir_, id)); }

void Job::sweep() const noexcept {
  try {
    if (lock_token(dir_) != token_) return;
    const std::vector<store::CheckpointId> dropped = store::partial_ids(dir_);
    // No file may go while a power cut could still bring its checkpoint's name back.
    if (!dropped.empty()) store::sync_dir(dir_);
    for (const store::CheckpointId id : dropped) store::remove_tree(store::partial_dir(dir_, id));

    const std::vector<store::Checkpoint> kept = store::list_checkpoints(dir_);
    for (const store::CheckpointId id : journal_ids(dir_)) {
      if (!kept.empty() && id < kept.front().id) store::remove_tree(journal_dir(dir_, id));
    }
    std::set<std::string> needed{store::blob_dir(dir_, record_.run)};
    for (const store::Checkpoint& checkpoint : kept) {
      if (!checkpoint.manifest) return;  // its run is unknown
      needed.insert(store::blob_dir(dir_, checkpoint.manifest->job.run));
    }
    const std::string blobs = store::job_file(dir_, store::kBlobsName) + '/';
    for (const std::string& run : store::entries_of(blobs)) {
      if (!needed.contains(blobs + run)) store::remove_tree(blobs + run);
    }
  } catch (const std::exception& error) {
    base::log_line(base::LogLevel::Warn, error.what());
  }
}

void Job::forget_after_restart() {
  if (lock_) lock_->forget_after_restart();
}

void supersede(const std::string& dir, store::CheckpointId id) {
  set_flag(store::checkpoint_dir(dir, id), store::kSupersededName, true);
}

void supersede_others(const std::string& dir, const store::Manifest& manifest) {
  set_flag(store::checkpoint_dir(dir, manifest.id), store::kSupersededName, false);
  for (const store::Checkpoint& other : store::list_checkpoints(dir)) {
    const bool other_run = other.manifest && other.manifest->job.run != manifest.job.run;
    if (other.id > manifest.id || other_run) supersede(dir, other.id);
  }
}

void adopt(const std::string& dir, const store::Manifest& manifest) {
  supersede_others(dir, manifest);
  store::replace_file(store::job_file(dir, store::kRecordName), store::encode(manifest.job));
  const StepId step = step_of_run(dir, manifest.job.run);
  for (const StepId later : step_ids(dir)) {
    if (later > step) store::remove_tree(step_dir(dir, later));
  }
  if (step != 0) set_flag(step_dir(dir, step), store::kFinishedName, false);
  set_flag(store::job_file(dir, ""), store::kFinishedName, false);
}

// The ranks climb a binary tree of files. At each node the first to arrive stops and the second goes on, so
// whoever passes the root knows that all have come, after two files a rank and with no counting.
void record_success(const std::string& dir, std::uint64_t launch, int rank, int ranks) noexcept {
  try {
    const std::string place = exits_dir(dir, launch);
    if (!store::is_present(place) || came_second(fmt::format("{}/{}", place, rank))) return;
    for (int width = 1; width < ranks; width *= 2) {
      const int first = rank - rank % (2 * width);
      if (first + width < ranks && !came_second(fmt::format("{}/{}+{}", place, first, 2 * width))) return;
    }
    store::write_through_outage([&] {
      if (const StepId step = newest_step(dir); step != 0)
        set_flag(step_dir(dir, step), store::kFinishedName, true);
      set_flag(store::job_file(dir, ""), store::kFinishedName, true);
    });
    store::remove_tree(place);
  } catch (const std::exception& error) {
    base::warn("rank {} could not record that it has finished, so the next launch may resume the job: {}",
               rank, error.what());
  }
}

}  // namespace job

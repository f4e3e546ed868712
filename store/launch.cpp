#include "store/launch.hpp"

#include <algorithm>

#include "store/catalog.hpp"
#include "store/disk.hpp"

namespace store {
namespace {

using Action = Launch::Action;

constexpr std::string_view kWayOut =
    "Set CKPT_DIR to another directory, or set CKPT_RESTART=never to discard that work and start afresh";

bool is_part_of(const JobRecord& job, const JobIdentity& identity, const base::Settings& settings) {
  return std::ranges::any_of(job.identities, [&](const JobIdentity& saved) {
    return difference(saved, identity, settings.path_map).empty();
  });
}

Launch start_afresh(const base::Settings& settings, std::string_view why) {
  // A job with data sets always starts at main, and ckpt_data_restore applies the policy.
  if (settings.restart != base::RestartPolicy::Require || !data_set_names(settings.dir).empty()) return {};
  return {Action::Refuse,
          fmt::format("CKPT_RESTART is 'require', but {} {}. Check CKPT_DIR, or unset CKPT_RESTART to start "
                      "afresh",
                      settings.dir, why),
          false};
}

Launch after_finished_job(const base::Settings& settings, const JobIdentity& identity) {
  if (settings.skip_if_finished) {
    const std::optional<JobRecord> job = read_job_record(settings.dir);
    if (job && is_part_of(*job, identity, settings)) {
      require_private(settings.dir);
      return {Action::Skip,
              fmt::format("the job in {} has already finished, and CKPT_IF_FINISHED is 'skip'", settings.dir),
              true};
    }
  }
  return start_afresh(settings, "holds a job that has finished");
}

Launch over_unfinished_job(const base::Settings& settings, const JobIdentity& identity,
                           std::optional<int> ranks, const JobRecord& job) {
  if (!is_part_of(job, identity, settings)) {
    return {
        Action::Refuse,
        fmt::format("{} holds the checkpoints of another job, which has not finished: {}. {}", settings.dir,
                    difference(job.identities.front(), identity, settings.path_map), kWayOut),
        false};
  }
  if (ranks && *ranks != job.ranks) {
    return {
        Action::Refuse,
        fmt::format("the job in {} was checkpointed with {} ranks, but this launch has {}. Launch it with "
                    "{} ranks to resume it. Otherwise: {}",
                    settings.dir, job.ranks, *ranks, job.ranks, kWayOut),
        true};
  }
  require_private(settings.dir);
  return {Action::Resume, "", true};
}

// Any program may go on from a data set, but the tasks of an array run the same one on different inputs.
std::string set_of_another_task(const std::string& dir, const JobIdentity& identity) {
  for (const std::string& name : data_set_names(dir)) {
    for (const Checkpoint& commit : list_checkpoints(data_set_dir(dir, name))) {
      if (commit.superseded || !commit.manifest) continue;
      const std::string& task = commit.manifest->job.identities.front().array_index;
      if (!task.empty() && !identity.array_index.empty() && task != identity.array_index) return name;
    }
  }
  return {};
}

Launch decide(const base::Settings& settings, const JobIdentity& identity, std::optional<int> ranks) {
  if (settings.dir.empty()) return {};
  if (is_finished(settings.dir)) return after_finished_job(settings, identity);
  if (settings.restart == base::RestartPolicy::Never) return {};

  std::string damage;
  const std::vector<CheckpointId> ids = committed_ids(settings.dir);
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    const Checkpoint checkpoint = read_checkpoint(settings.dir, *id);
    if (checkpoint.superseded) continue;
    if (checkpoint.manifest) return over_unfinished_job(settings, identity, ranks, checkpoint.manifest->job);
    if (damage.empty()) damage = checkpoint.damage;
  }
  if (const std::string set = set_of_another_task(settings.dir, identity); !set.empty()) {
    return {Action::Refuse,
            fmt::format("{} holds the data set {} of another task of a job array, which has not finished. {}",
                        settings.dir, set, kWayOut),
            false};
  }
  if (damage.empty()) return start_afresh(settings, "holds no checkpoint to resume");
  return {
      Action::Refuse,
      fmt::format("every checkpoint in {} is damaged or unreadable ({}). {}", settings.dir, damage, kWayOut),
      false};
}

}  // namespace

Launch decide_launch(const base::Settings& settings, const JobIdentity& identity, std::optional<int> ranks) {
  try {
    return decide(settings, identity, ranks);
  } catch (const std::exception& error) {
    return {Action::Refuse, fmt::format("CKPT_DIR: {}", error.what()), false};
  }
}

}  // namespace store

// What a checkpoint directory holds. Nothing here changes it or needs the lock.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/manifest.hpp"

namespace store {

struct Checkpoint {
  CheckpointId id = 0;
  std::optional<Manifest> manifest;
  std::string damage;  // why there is no manifest
  // The job has since started afresh or gone back to an older checkpoint, so its files have left this one
  // behind. It is restarted only on explicit request, and goes at the next commit.
  bool superseded = false;
};

Checkpoint read_checkpoint(const std::string& dir, CheckpointId id);
std::vector<Checkpoint> list_checkpoints(const std::string& dir);  // oldest first

// What a restart tries, newest first: those not superseded or, if there are none, the superseded ones.
// Damaged ones are included, so that the restart can say why it passes them over.
std::vector<Checkpoint> restart_candidates(const std::string& dir);

// Nothing if no job has started in `dir` or the record is damaged.
std::optional<JobRecord> read_job_record(const std::string& dir);

bool is_finished(const std::string& dir);

// What Job::publish_contact wrote. It may be left over from a dead job: ask live_owner() first.
std::optional<std::string> read_contact(const std::string& dir);

// One remark for each of the job's program and named inputs that has changed since. The image holds the old
// program and what it had read, and a restart refuses an input that it was still reading.
std::vector<std::string> changed_inputs(const Manifest& manifest, const std::vector<base::PathMapping>& map);

}  // namespace store

#include "store/catalog.hpp"

#include <algorithm>

#include "store/disk.hpp"
#include "store/outage.hpp"

namespace store {

Checkpoint read_checkpoint(const std::string& dir, CheckpointId id) {
  const std::string place = checkpoint_dir(dir, id) + '/';
  Checkpoint checkpoint{id, std::nullopt, "", is_present(place + kSupersededName)};
  try {
    const std::optional<std::string> text = read_whole(place + kManifestName, kLargestRecord);
    if (!text) throw Damaged("it is missing");
    Manifest manifest = decode_manifest(*text);
    if (manifest.id != id) throw Damaged(fmt::format("it belongs to checkpoint {}", manifest.id));
    checkpoint.manifest = std::move(manifest);
  } catch (const Damaged& damage) {
    checkpoint.damage = fmt::format("{}{} is damaged or unreadable: {}", place, kManifestName, damage.what());
  } catch (const Unreadable&) {
    throw;
  } catch (const base::Error& error) {
    checkpoint.damage = error.what();
  }
  return checkpoint;
}

std::vector<Checkpoint> list_checkpoints(const std::string& dir) {
  std::vector<Checkpoint> checkpoints;
  for (const CheckpointId id : committed_ids(dir)) {
    Checkpoint checkpoint = read_checkpoint(dir, id);
    // A running job may have dropped it since the directory was read.
    if (checkpoint.manifest || is_present(checkpoint_dir(dir, id)))
      checkpoints.push_back(std::move(checkpoint));
  }
  return checkpoints;
}

std::vector<Checkpoint> restart_candidates(const std::string& dir) {
  std::vector<Checkpoint> checkpoints = list_checkpoints(dir);
  if (!std::ranges::all_of(checkpoints, &Checkpoint::superseded)) {
    std::erase_if(checkpoints, [](const Checkpoint& checkpoint) { return checkpoint.superseded; });
  }
  std::ranges::reverse(checkpoints);
  return checkpoints;
}

std::optional<JobRecord> read_job_record(const std::string& dir) {
  const std::optional<std::string> text = read_whole(job_file(dir, kRecordName), kLargestRecord);
  if (!text) return std::nullopt;
  try {
    return decode_job_record(*text);
  } catch (const Damaged&) {
    return std::nullopt;
  }
}

bool is_finished(const std::string& dir) { return is_present(job_file(dir, kFinishedName)); }

std::optional<std::string> read_contact(const std::string& dir) {
  constexpr std::size_t kLongestContact = 4096;
  return read_whole(job_file(dir, kContactName), kLongestContact);
}

std::vector<std::string> changed_inputs(const Manifest& manifest, const std::vector<base::PathMapping>& map) {
  std::vector<std::string> remarks;
  bool is_program = true;
  for (Input input : manifest.job.inputs) {
    input.path = base::map_path(map, input.path);
    if (has_changed(input)) {
      remarks.push_back(fmt::format(
          "the {} {} has changed since the job started; the job goes on with {}. Set CKPT_RESTART=never to "
          "start afresh instead",
          is_program ? "program" : "input", input.path,
          is_program ? "the old one" : "what it has read of it"));
    }
    is_program = false;
  }
  return remarks;
}

}  // namespace store

#include "job/layout.hpp"

#include <fmt/core.h>

#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace job {
namespace {

std::string meeting_name(std::string_view key) { return fmt::format("{:016x}", store::checksum(key)); }

}  // namespace

std::string journal_dir(const std::string& dir, store::CheckpointId id) {
  return store::job_file(dir, store::numbered("journal/", id, ""));
}

std::vector<store::CheckpointId> journal_ids(const std::string& dir) {
  return store::ids_in(store::job_file(dir, "journal"), "", "");
}

std::string step_dir(const std::string& dir, StepId step) {
  return store::job_file(dir, store::numbered("steps/", step, ""));
}

std::string transcript_dir(const std::string& dir, StepId step) { return step_dir(dir, step) + "/printed"; }

std::vector<StepId> step_ids(const std::string& dir) {
  return store::ids_in(store::job_file(dir, "steps"), "", "");
}

std::string set_aside_dir(const std::string& dir) { return dir + "/ckptpmpi-set-aside"; }

std::string make_meeting_dir(const std::string& dir, std::string_view key) {
  std::string path = store::job_file(dir, "launches/" + meeting_name(key));
  store::make_private_dir(path);
  return path;
}

void remove_other_meetings(const std::string& dir, std::string_view key) {
  for (const std::string& name : store::entries_of(store::job_file(dir, "launches"))) {
    if (name != meeting_name(key)) store::remove_tree(store::job_file(dir, "launches/" + name));
  }
}

}  // namespace job

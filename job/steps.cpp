#include "job/steps.hpp"

#include "job/place.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace job {
namespace {

constexpr const char* kStepRecordName = "job.json";
constexpr const char* kStepFinishedName = "finished";

std::optional<store::JobRecord> job_of_step(const std::string& dir, StepId step) {
  const std::optional<std::string> text =
      store::read_whole(step_dir(dir, step) + '/' + kStepRecordName, store::kLargestRecord);
  return text ? std::optional(store::decode_job_record(*text)) : std::nullopt;
}

}  // namespace

std::string step_dir(const std::string& dir, StepId step) {
  return Place(dir).file(store::numbered("steps/", step, ""));
}

std::string transcript_dir(const std::string& dir, StepId step) { return step_dir(dir, step) + "/printed"; }

std::vector<StepId> step_ids(const std::string& dir) {
  return store::ids_in(Place(dir).file("steps"), "", "");
}

StepId newest_step(const std::string& dir) {
  const std::vector<StepId> ids = step_ids(dir);
  return ids.empty() ? 0 : ids.back();
}

StepId step_of_run(const std::string& dir, std::uint64_t run) {
  const std::vector<StepId> ids = step_ids(dir);
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    const std::optional<store::JobRecord> job = job_of_step(dir, *id);
    if (job && job->run == run) return *id;
  }
  return 0;
}

std::vector<Step> finished_steps(const std::string& dir) {
  std::vector<Step> steps;
  for (const StepId id : step_ids(dir)) {
    if (auto job = has_finished(dir, id) ? job_of_step(dir, id) : std::nullopt)
      steps.push_back({id, std::move(*job)});
  }
  return steps;
}

bool has_finished(const std::string& dir, StepId step) {
  return store::is_present(step_dir(dir, step) + '/' + kStepFinishedName);
}

void set_finished(const std::string& dir, StepId step, bool finished) {
  store::set_flag(step_dir(dir, step), kStepFinishedName, finished);
}

void make_step(const std::string& dir, StepId step, const store::JobRecord& job) {
  store::make_private_dir(transcript_dir(dir, step));
  store::replace_file(step_dir(dir, step) + '/' + kStepRecordName, store::encode(job));
}

}  // namespace job

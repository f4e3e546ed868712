#include "script/steps.hpp"

#include <algorithm>
#include <array>

#include "base/command_output.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/tool.hpp"
#include "job/place.hpp"
#include "job/steps.hpp"
#include "script/results.hpp"
#include "script/step_files.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace script {
namespace {

using criu_bridge::Fields;

// Launches that have nothing to do with each other may share a directory for years.
constexpr std::size_t kMostStepsOfOtherChains = 16;

std::string details_file(const std::string& dir, job::StepId step) {
  return job::step_dir(dir, step) + "/details";
}
std::string progress_file(const std::string& dir) { return job::Place(dir).file("progress"); }

void store_details(const std::string& dir, job::StepId step, const StepDetails& details) {
  Fields fields;
  fields.add("script", details.script).add("chain", details.chain);
  std::string records;
  for (const auto& [name, contents] : details.records) {
    fields.add("record", name);
    records += criu_bridge::frame(contents);
  }
  store::replace_file(details_file(dir, step), criu_bridge::frame(fields.bytes()) + records);
}

void store_progress(const std::string& dir, const streams::ScriptRun& run, std::uint64_t chain,
                    job::StepId passed) {
  Fields fields;
  fields.add("script", run.script).add("run", run.run).add("typed", run.is_typed ? 1 : 0);
  fields.add("slurm_job", base::variable("SLURM_JOB_ID")).add("chain", chain).add("passed", passed);
  store::replace_file(progress_file(dir), fields.bytes());
}

// A script that has come to its end, and is run again, begins with one of its old steps.
bool starts_over(const std::string& dir, const std::vector<job::Step>& steps, const store::JobRecord& job,
                 const streams::ScriptRun& run) {
  return std::ranges::any_of(steps, [&](const job::Step& step) {
    return step.job.identities == job.identities && details_of(dir, step.id).script == run.script;
  });
}

void drop_old_steps(const std::string& dir, const store::JobRecord& job, const streams::ScriptRun& run,
                    const Progress& progress) {
  const std::vector<job::Step> finished = job::finished_steps(dir);
  const bool drops_all = run.is_typed || progress.by.is_typed || starts_over(dir, finished, job, run);
  const std::size_t kept = drops_all ? 0 : std::min(finished.size(), kMostStepsOfOtherChains);
  for (std::size_t at = 0; at + kept < finished.size(); ++at)
    store::remove_tree(job::step_dir(dir, finished[at].id));
  if (drops_all) forget_step_files(dir);
}

}  // namespace

StepDetails details_of(const std::string& dir, job::StepId step) {
  const std::string text =
      store::read_whole(details_file(dir, step), criu_bridge::kLargestMessage).value_or("");
  std::string_view rest = text;
  const auto next_frame = [&] { return std::string(criu_bridge::take_frame(rest).value_or("")); };
  const Fields fields(next_frame());
  if (!fields.has("chain")) return {};
  StepDetails details{fields.text("script"), fields.number("chain")};
  for (const std::string& name : fields.all("record")) details.records[name] = next_frame();
  return details;
}

Progress progress_in(const std::string& dir) {
  const Fields fields(store::read_whole(progress_file(dir), criu_bridge::kLargestMessage).value_or(""));
  if (!fields.has("passed")) return {};
  return {{fields.text("script"), fields.text("run"), fields.number("typed") != 0},
          fields.text("slurm_job"),
          fields.number("chain"),
          fields.number("passed")};
}

void note_progress(const std::string& dir, const streams::ScriptRun& run, job::StepId passed) {
  store_progress(dir, run, progress_in(dir).chain, passed);
}

bool is_requeued(const std::string& dir) {
  const std::string_view restarts = base::variable("SLURM_RESTART_COUNT");
  return !restarts.empty() && restarts != "0" && !base::variable("SLURM_JOB_ID").empty() &&
         progress_in(dir).slurm_job == base::variable("SLURM_JOB_ID");
}

// The controller forgets a job some minutes after its end, and not every site keeps accounts.
bool was_cut_short(const std::string& dir) {
  constexpr base::Seconds kLongestAnswer{20};
  const Progress progress = progress_in(dir);
  const std::string& job = progress.slurm_job;
  // The end of an interactive allocation says nothing about the scripts that ran in it.
  if (job.empty() || job == base::variable("SLURM_JOB_ID") ||
      progress.by.script.find("slurm_script") == std::string::npos)
    return false;
  const std::vector<std::vector<std::string>> questions{
      {"squeue", "--noheader", "--states=all", "--format=%T", "--jobs=" + job},
      {"sacct", "--noheader", "--allocations", "--parsable2", "--format=State", "--jobs=" + job}};
  for (const std::vector<std::string>& question : questions) {
    try {
      const std::string state =
          base::output_of(question, criu_bridge::environment_for_tool(), kLongestAnswer);
      if (state.empty()) continue;
      return std::ranges::any_of(
          std::array{"TIMEOUT", "DEADLINE", "NODE_FAIL", "PREEMPTED", "CANCELLED", "OUT_OF_MEMORY"},
          [&](const char* ending) { return state.starts_with(ending); });
    } catch (const base::Error& error) {
      base::debug("{}", error.what());
    }
  }
  return false;
}

void begin_step(const std::string& dir, Beginning beginning, const base::Records& records) {
  const store::JobRecord job = job::Place(dir).record().value();
  const streams::ScriptRun run = streams::find_script_run();
  const Progress progress = progress_in(dir);
  job::StepId id = job::newest_step(dir);
  std::uint64_t chain = progress.chain;
  if (beginning == Beginning::NewStep || id == 0) {
    if (id != 0 && !job::has_finished(dir, id)) store::remove_tree(job::step_dir(dir, id));
    if (run.is_typed || !progress.is_of(run)) {
      drop_old_steps(dir, job, run, progress);
      chain = store::random_id();
    }
    ++id;
  }
  Results(dir).end_loans();
  excuse_changed_step_files(dir);
  job::make_step(dir, id, job);
  store_details(dir, id, {run.script, chain, records});
  store_progress(dir, run, chain, id);
}

void end_step(const std::string& dir, const base::Records& records) {
  const job::StepId id = job::newest_step(dir);
  if (id == 0) return;
  StepDetails details = details_of(dir, id);
  details.records = records;
  store_details(dir, id, details);
}

void forget_steps_from(const std::string& dir, job::StepId first) {
  for (job::StepId id = 0; (id = job::newest_step(dir)) >= first && id != 0;) {
    store::remove_tree(job::step_dir(dir, id));
    if (store::exists(job::step_dir(dir, id))) base::fail("cannot remove {}", job::step_dir(dir, id));
  }
}

}  // namespace script

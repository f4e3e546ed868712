// What a checkpoint directory remembers of the script that uses it.
//
// A batch script that is run again starts at its first line. Each launch in it is a step, and the steps that
// had finished must not run twice. So each step leaves a record, and the directory notes how far the present
// run of the script has come: that tells apart even steps with the same command, as in a loop.
//
// Steps that one run of a script has launched, along with those of the runs that went on from it, form a
// chain. All of this is for rank 0 or its shepherd, which hold the directory's lock. Everything throws
// base::Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/records.hpp"
#include "job/steps.hpp"
#include "streams/relatives.hpp"

namespace script {

struct StepDetails {
  std::string script{};  // ScriptRun::script
  std::uint64_t chain = 0;
  base::Records records{};  // rank 0's, from the step's start and later from its end
};

StepDetails details_of(const std::string& dir, job::StepId step);

struct Progress {
  streams::ScriptRun by{};  // the newest launch's
  std::string slurm_job{};
  std::uint64_t chain = 0;
  job::StepId passed = 0;  // the last step that this run has launched, skipped or resumed

  bool is_of(const streams::ScriptRun& run) const { return !run.run.empty() && run.run == by.run; }
};

Progress progress_in(const std::string& dir);
void note_progress(const std::string& dir, const streams::ScriptRun& run, job::StepId passed);

// Whether Slurm has put the job that made this progress back into the queue, and this is the job again.
bool is_requeued(const std::string& dir);

// Whether that job is another than this one, and Slurm says that it did not let it run to its end.
bool was_cut_short(const std::string& dir);

enum class Beginning { NewStep, SameStepAgain };

// After job::Job::start.
void begin_step(const std::string& dir, Beginning beginning, const base::Records& records);
// As rank 0 exits with 0.
void end_step(const std::string& dir, const base::Records& records);

// Forgets `first` and the steps after it.
void forget_steps_from(const std::string& dir, job::StepId first);

}  // namespace script

// The launches of a script that have used this directory. script/steps.hpp says what they are for.
//
// The newest step is the directory's job. Everything throws base::Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/manifest.hpp"

namespace job {

// Grows with each launch that starts afresh, from 1.
using StepId = std::uint64_t;

struct Step {
  StepId id = 0;
  store::JobRecord job;
};

std::string step_dir(const std::string& dir, StepId step);
std::string transcript_dir(const std::string& dir, StepId step);  // what that step has printed
std::vector<StepId> step_ids(const std::string& dir);             // oldest first

StepId newest_step(const std::string& dir);                     // 0 if there is none
StepId step_of_run(const std::string& dir, std::uint64_t run);  // likewise
std::vector<Step> finished_steps(const std::string& dir);       // oldest first
bool has_finished(const std::string& dir, StepId step);
void set_finished(const std::string& dir, StepId step, bool finished);

// It may exist.
void make_step(const std::string& dir, StepId step, const store::JobRecord& job);

}  // namespace job

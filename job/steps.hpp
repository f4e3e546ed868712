// The launches of a script that have used this directory. script/steps.hpp says what they are for.
//
// The newest step is the directory's job. Everything throws base::Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job/layout.hpp"
#include "store/manifest.hpp"

namespace job {

struct Step {
  StepId id = 0;
  store::JobRecord job;
};

StepId newest_step(const std::string& dir);                     // 0 if there is none
StepId step_of_run(const std::string& dir, std::uint64_t run);  // likewise
std::vector<Step> finished_steps(const std::string& dir);       // oldest first
bool has_finished(const std::string& dir, StepId step);

// It may exist.
void make_step(const std::string& dir, StepId step, const store::JobRecord& job);

}  // namespace job

// The files that a script's finished steps have read and written. A step is skipped only while they still
// bear it out: a script that begins by removing its old results needs them made again.
//
// What changes while the script goes on is the script's own doing, and is dropped from the list. Everything
// throws base::Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "job/steps.hpp"

namespace script {

struct StepFile {
  job::StepId step = 0;
  bool is_output = false;
  store::Input was;
};

// For the newest step, as it ends.
void add_step_files(const std::string& dir, const std::vector<std::string>& inputs,
                    const std::vector<std::string>& outputs);

// At each cut, and when a step begins or ends.
void excuse_changed_step_files(const std::string& dir, const std::vector<base::PathMapping>& map = {});
void forget_step_files(const std::string& dir);

// The step's inputs that have other contents now, and its outputs that are missing or shorter.
std::vector<StepFile> changed_step_files(const std::string& dir, job::StepId step,
                                         const std::vector<base::PathMapping>& map);

}  // namespace script

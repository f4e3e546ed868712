// The ways in which a launch goes on without restoring a process. Every rank takes the same one.
#pragma once

#include "shepherd/relaunch.hpp"
#include "shepherd/step_choice.hpp"
#include "shepherd/team.hpp"

namespace shepherd {

// The step has finished before: leaves its temporary files and its output, as if it had run.
void skip_step(Relaunch& launch, Team& team, const StepChoice& choice);

// Undoes the changes to files of a run that died before its first checkpoint.
void take_back_unfinished_run(Relaunch& launch, Team& team);

// In the others, the shepherd turns into the program again, which runs from its beginning.

// As a new step, with all files as they are.
[[noreturn]] void start_new_step(Relaunch& launch, Team& team);
// In place of `step` and of those after it.
[[noreturn]] void redo_step(Relaunch& launch, Team& team, job::StepId step);
// As the same step. Files and output go back to its data sets' last commit, or else to its beginning.
[[noreturn]] void start_again(Relaunch& launch, Team& team);

}  // namespace shepherd

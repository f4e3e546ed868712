// For a job that saves its own data sets. No process image is taken of it, since one would pin its number of
// ranks, and every kind of request to stop is passed on to it instead.
#pragma once

#include "base/settings.hpp"
#include "store/identity.hpp"

namespace runtime {

// On all ranks, while a data set is open.
void set_own_checkpoints(bool on);
// One load. Ranks learn of it at slightly different times.
bool stop_wanted();

// Once a probe has told the program to stop, its commits are those of a stop, and no exit finishes the job.
void note_told_to_stop();
bool told_to_stop();

const base::Settings& settings();
const store::JobIdentity& identity();

}  // namespace runtime

// For a job that saves its own data sets. No process image is taken of it, since one would pin its number of
// ranks, and every kind of request to stop is passed on to it instead.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/records.hpp"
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

// While a set has unfinished work that the program has failed to restore, no exit finishes the job either.
void count_unrestored_sets(int change);
bool may_finish();

// A rank's part of a commit, besides its arrays.
struct CommitShare {
  std::vector<std::string> files_to_sync;
  base::Records records;
};

// Writes out what the C and Fortran libraries still hold of the program's files.
void flush_for_commit();
// On each rank of the set, once all have flushed and before any runs on. Throws base::Error.
CommitShare cut_for_commit(std::uint64_t period);

const base::Settings& settings();
const store::JobIdentity& identity();

}  // namespace runtime

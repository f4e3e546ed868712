// The epochs that do not begin at a checkpoint.
//
// A run's "start" is the epoch that a launch goes back to when there is no checkpoint to resume: the one that
// began with the program or, for a job with data sets, at its last commit. All of this is for rank 0, which
// holds the directory's lock, and throws base::Error.
#pragma once

#include <cstdint>
#include <string>

#include "store/job.hpp"

namespace process::files {

// After store::Job::start. Makes the epoch that the run begins in, and makes it the start.
std::uint64_t make_first_epoch(const std::string& dir, store::Job& job);

// Makes an epoch that is newer than all others.
std::uint64_t make_epoch(const std::string& dir, store::Job& job);

// Makes `epoch` the start, durably, and drops the older ones that no checkpoint needs.
void set_start(const std::string& dir, std::uint64_t epoch);

// No launch goes back to the start any more. Drops the epochs that no checkpoint needs.
void forget_start(const std::string& dir);

// The start of the newest run in `dir`, if it has one. For any process.
std::optional<std::uint64_t> start_of(const std::string& dir);

}  // namespace process::files

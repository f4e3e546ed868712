// The epoch that a run begins in, its "start". A launch goes back to it when there is no checkpoint to
// resume.
//
// Everything throws base::Error. All but start_of() is for the holder of the directory's lock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "store/job.hpp"

namespace process::files {

// After store::Job::start. Makes the epoch, and makes it the start.
std::uint64_t make_first_epoch(const std::string& dir, store::Job& job);

// The start of the newest run in `dir`, if it has one.
std::optional<std::uint64_t> start_of(const std::string& dir);

// Once the files are back at the start.
void leave_start(const std::string& dir);

// When the job has finished. Also drops the epochs that no checkpoint needs.
void forget_start(const std::string& dir);

}  // namespace process::files

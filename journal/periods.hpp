// The period that a run begins in, its "start". A launch goes back to it when there is no checkpoint to
// resume.
//
// Everything throws base::Error, unless it says otherwise.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "job/job.hpp"

namespace journal {

// After job::Job::start. Makes the period, and makes it the start.
std::uint64_t make_first_period(const std::string& dir, job::Job& job);

// The start of the newest run in `dir`, if it has one.
std::optional<std::uint64_t> start_of(const std::string& dir);

// Once the files are back at the start.
void leave_start(const std::string& dir);

// Once the job has finished, also drops the periods that no checkpoint needs. For any rank. Throws nothing.
void forget_start_if_finished(const std::string& dir) noexcept;

}  // namespace journal

// Where a job keeps what is not a checkpoint: its journal, its steps and its shepherds' meetings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "store/layout.hpp"

namespace job {

// Grows with each launch that starts afresh, from 1.
using StepId = std::uint64_t;

// For the undo journals of the period that starts at attempt `id`; each rank names its own files in it.
// Job::begin makes it. It stays, whether or not the attempt succeeds, while a checkpoint <= id is kept.
std::string journal_dir(const std::string& dir, store::CheckpointId id);
std::vector<store::CheckpointId> journal_ids(const std::string& dir);  // oldest first

std::string step_dir(const std::string& dir, StepId step);
std::string transcript_dir(const std::string& dir, StepId step);  // what that step has printed
std::vector<StepId> step_ids(const std::string& dir);             // oldest first

// For what rollbacks cut off. Its user makes it (make_private_dir), and only the job's owner deletes it.
std::string set_aside_dir(const std::string& dir);

// Makes and returns the place where the shepherds of one launch meet. `key` is any text.
std::string make_meeting_dir(const std::string& dir, std::string_view key);
// For the holder of the lock: removes the meeting places of all other launches.
void remove_other_meetings(const std::string& dir, std::string_view key);

}  // namespace job

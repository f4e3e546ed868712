// Where things are in a checkpoint directory. docs/format.md describes each file.
//
// Nothing stored depends on where the directory is, so it can be moved or copied. Every entry that we make in
// it starts with "ckptpmpi-", and nothing else there is ever touched.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace store {

// Grows with each attempt, from 1, and is not used twice in a directory.
using CheckpointId = std::uint64_t;

// Grows with each launch that starts afresh, from 1.
using StepId = std::uint64_t;

// Of manifests, job records and chunk indexes. A newer one is refused by name.
inline constexpr std::uint32_t kFormatVersion = 1;

// Within a checkpoint.
inline constexpr const char* kManifestName = "manifest.json";
inline constexpr const char* kSupersededName = "superseded";

// For job_file().
inline constexpr const char* kRecordName = "job.json";
inline constexpr const char* kFinishedName = "finished";
inline constexpr const char* kContactName = "contact";
inline constexpr const char* kBlobsName = "files";

std::string checkpoint_dir(const std::string& dir, CheckpointId id);  // committed
std::string partial_dir(const std::string& dir, CheckpointId id);     // being written or being deleted
std::string job_file(const std::string& dir, std::string_view name);  // the job's bookkeeping
std::string blob_dir(const std::string& dir, std::uint64_t run);
std::string index_name(int rank);                  // within a checkpoint
std::string pack_name(int rank, CheckpointId id);  // the chunks that checkpoint `id` was the first to write
std::vector<CheckpointId> committed_ids(const std::string& dir);  // oldest first
std::vector<CheckpointId> partial_ids(const std::string& dir);

// For the undo journals of the epoch that starts at attempt `id`; each rank names its own files in it.
// Job::begin makes it. It stays, whether or not the attempt succeeds, while a checkpoint <= id is kept.
std::string journal_dir(const std::string& dir, CheckpointId id);
std::vector<CheckpointId> journal_ids(const std::string& dir);  // oldest first

std::string step_dir(const std::string& dir, StepId step);
std::string transcript_dir(const std::string& dir, StepId step);  // what that step has printed
std::vector<StepId> step_ids(const std::string& dir);             // oldest first

// For what rollbacks cut off. Its user makes it (make_private_dir), and only the job's owner deletes it.
std::string set_aside_dir(const std::string& dir);

// Makes and returns the place where the shepherds of one launch meet. `key` is any text.
std::string make_meeting_dir(const std::string& dir, std::string_view key);
// For the holder of the lock: removes the meeting places of all other launches.
void remove_other_meetings(const std::string& dir, std::string_view key);

// An application-level data set is a checkpoint directory of its own inside the job's.
std::string data_set_dir(const std::string& dir, std::string_view name);
std::vector<std::string> data_set_names(const std::string& dir);

}  // namespace store

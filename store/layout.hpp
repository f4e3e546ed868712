// Where things are in a checkpoint directory. docs/internals/format.md describes each file.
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

// Entries that are named by an id: the name, and the ids in a directory, in rising order.
std::string numbered(std::string_view prefix, std::uint64_t id, std::string_view suffix);
std::vector<std::uint64_t> ids_in(const std::string& dir, std::string_view prefix, std::string_view suffix);

std::string checkpoint_dir(const std::string& dir, CheckpointId id);  // committed
std::string partial_dir(const std::string& dir, CheckpointId id);     // being written or being deleted
std::string job_file(const std::string& dir, std::string_view name);  // the job's bookkeeping
std::string blob_dir(const std::string& dir, std::uint64_t run);
std::string index_name(int rank);                  // within a checkpoint
std::string pack_name(int rank, CheckpointId id);  // the chunks that checkpoint `id` was the first to write
std::vector<CheckpointId> committed_ids(const std::string& dir);  // oldest first
std::vector<CheckpointId> partial_ids(const std::string& dir);

// An application-level data set is a checkpoint directory of its own inside the job's.
std::string data_set_dir(const std::string& dir, std::string_view name);
std::vector<std::string> data_set_names(const std::string& dir);

}  // namespace store

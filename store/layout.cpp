#include "store/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "store/disk.hpp"

namespace store {
namespace {

constexpr std::string_view kPrefix = "ckptpmpi-";
constexpr std::string_view kDataPrefix = "ckptpmpi-data-";
constexpr std::string_view kPartialSuffix = ".partial";

}  // namespace

std::string numbered(std::string_view prefix, CheckpointId id, std::string_view suffix) {
  return fmt::format("{}{:06}{}", prefix, id, suffix);
}

std::vector<CheckpointId> ids_in(const std::string& dir, std::string_view prefix, std::string_view suffix) {
  std::vector<CheckpointId> ids;
  for (const std::string& name : entries_of(dir)) {
    if (!name.starts_with(prefix)) continue;
    CheckpointId id = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), id);
    if (name == numbered(prefix, id, suffix)) ids.push_back(id);
  }
  std::ranges::sort(ids);
  return ids;
}

std::string checkpoint_dir(const std::string& dir, CheckpointId id) {
  return dir + '/' + numbered(kPrefix, id, "");
}

std::string partial_dir(const std::string& dir, CheckpointId id) {
  return dir + '/' + numbered(kPrefix, id, kPartialSuffix);
}

std::string job_file(const std::string& dir, std::string_view name) {
  return fmt::format("{}/{}job/{}", dir, kPrefix, name);
}

std::string blob_dir(const std::string& dir, std::uint64_t run) {
  return fmt::format("{}/{:016x}", job_file(dir, kBlobsName), run);
}

std::string index_name(int rank) { return fmt::format("rank-{}.index", rank); }

std::string pack_name(int rank, CheckpointId id) { return fmt::format("rank-{}.{:06}.pack", rank, id); }

std::vector<CheckpointId> committed_ids(const std::string& dir) { return ids_in(dir, kPrefix, ""); }

std::vector<CheckpointId> partial_ids(const std::string& dir) { return ids_in(dir, kPrefix, kPartialSuffix); }

std::string data_set_dir(const std::string& dir, std::string_view name) {
  return fmt::format("{}/{}{}", dir, kDataPrefix, name);
}

std::vector<std::string> data_set_names(const std::string& dir) {
  std::vector<std::string> names;
  for (const std::string& name : entries_of(dir)) {
    if (name.starts_with(kDataPrefix)) names.push_back(name.substr(kDataPrefix.size()));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace store

// Whether the job's inputs and outputs will be as they were at the cut, once the rollback is done.
// docs/files.md has the rules. Carried files are the concern of carried_files.hpp.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/paths.hpp"
#include "image/used_files.hpp"
#include "journal/paths.hpp"
#include "journal/rollback.hpp"

namespace image {

// Everything throws store::Damaged or base::Error, and changes nothing.
class FileConditions {
 public:
  // Away from the rank's next host, nothing can be said about files on a host's own disk.
  enum class Viewpoint { RanksHost, Anywhere };

  FileConditions(const base::Settings& settings, store::CheckpointId checkpoint, Viewpoint viewpoint);

  struct Verdict {
    std::string refusal;               // with its remedy; empty if the rank may resume
    std::vector<std::string> remarks;  // on changes that the job goes on with
  };
  Verdict judge(UsedFiles& files);

  const journal::PendingChanges& pending();

 private:
  enum class Contents { Same, Changed, Unknown };

  // Each returns what is wrong with the file, or nothing.
  std::string output_trouble(UsedFiles& files, const store::UsedFile& file, const std::string& path);
  std::string input_trouble(const store::UsedFile& file, const std::string& path);
  Contents compare(const store::UsedFile& file, const std::string& path, const base::Status& now);

  const base::Settings& settings_;
  store::CheckpointId checkpoint_;
  Viewpoint viewpoint_;
  journal::Exclusions excluded_;
  std::optional<journal::PendingChanges> pending_;
  std::map<std::pair<std::string, std::uint64_t>, std::uint64_t> sums_;  // by path and length
};

}  // namespace image

// Restoring one rank from one checkpoint.
#pragma once

#include <memory>
#include <string>

#include "base/settings.hpp"
#include "cli/conditions.hpp"
#include "cli/rank_image.hpp"
#include "criu_bridge/driver/restore.hpp"
#include "store/rank_reader.hpp"

namespace cli {

// Everything throws store::Damaged, or base::Error for what an older checkpoint would not mend.
class RankRestore {
 public:
  RankRestore(const base::Settings& settings, const store::Manifest& manifest, int rank);

  base::Records records() { return load_records(reader_); }

  // Restores the rank, asleep. If it maps a file that only the rollback can bring back, just checks the
  // image.
  void before_rollback(criu_bridge::Restorer& restorer);
  std::unique_ptr<criu_bridge::OwnedChild> after_rollback(criu_bridge::Restorer& restorer);

 private:
  void restore(criu_bridge::Restorer& restorer);
  void warn_of_changes() const;

  const base::Settings& settings_;
  int rank_;
  store::RankReader reader_;
  MappedFiles files_;
  std::unique_ptr<criu_bridge::OwnedChild> process_;
};

}  // namespace cli

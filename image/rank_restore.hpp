// Restoring one rank from one checkpoint.
#pragma once

#include <memory>
#include <string>

#include "base/settings.hpp"
#include "criu_bridge/driver/restore.hpp"
#include "image/carried_files.hpp"
#include "image/rank_image.hpp"
#include "image/rank_processes.hpp"
#include "store/store.hpp"

namespace image {

// Everything throws store::Damaged, or base::Error for what an older checkpoint would not mend.
class RankRestore {
 public:
  // `settings`, `store` and `manifest` must outlive this. `hosts` are by rank, and equal for ranks that are
  // now on one host.
  RankRestore(const base::Settings& settings, const store::Store& store, const store::Manifest& manifest,
              int rank, std::span<const std::uint64_t> hosts);

  // What Settings::path_map must become before anything else is called.
  std::vector<base::PathMapping> full_path_map() { return used_.full_path_map(); }
  base::Records records() { return reader_->records(); }

  // Refuses unless the job's files can be made as they were, and restores the rank, asleep. If it maps a file
  // that only the rollback can bring back, just checks the image.
  void before_rollback(criu_bridge::Restorer& restorer);
  // These follow the rollback, and all ranks must have done one before any does the next.
  void put_files_back() { carried_.put_back(); }
  std::unique_ptr<RankProcesses> after_rollback(criu_bridge::Restorer& restorer);

 private:
  void restore(criu_bridge::Restorer& restorer);
  void require_files();
  void tell_of_changes() const;

  const base::Settings& settings_;
  int rank_;
  std::unique_ptr<store::RankReader> reader_;
  UsedFiles used_;
  CarriedFiles carried_;
  std::vector<std::string> remarks_;
  MappedFiles files_;
  std::unique_ptr<RankProcesses> process_;
};

}  // namespace image

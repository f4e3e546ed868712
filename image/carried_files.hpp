// Puts back the files that are part of a rank's image: what the job made in temporary directories and on its
// host's own disks.
//
// Each shepherd sees to its own rank's files. The lowest on a host also sees to those of the ranks that
// shared its old host and are elsewhere now, since it cannot know which of them its rank will open. Several
// may work on one file at once, so a file gets its name only when it is whole.
//
// The rollback comes first, and takes away what the job has made since the cut. Whatever still differs is set
// aside, unless it has only gained lines that others have appended. Nothing else is ever removed.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "image/file_conditions.hpp"
#include "image/stored_file.hpp"
#include "image/used_files.hpp"

namespace image {

// Everything throws store::Damaged or base::Error.
class CarriedFiles {
 public:
  // `hosts` are by rank, and equal for ranks that are now on one host.
  CarriedFiles(UsedFiles& files, std::span<const std::uint64_t> hosts);

  // Changes nothing.
  void require_place(FileConditions& conditions);

  // After the rollback.
  void put_back();
  // Once every rank has put its files back: sets the modes and times of directories.
  void settle();

 private:
  using Visit = std::function<void(const StoredFile&, const store::UsedFile&, const std::string& path)>;

  bool is_here(int rank) const { return hosts_[rank] == hosts_[files_.rank()]; }
  bool is_first_of_old_host();
  void for_each_file(const Visit& visit);
  void mend_other_entries();
  void refuse_parted_ranks();
  void refuse_joined_ranks();
  bool is_somebody_elses(const StoredFile& stored, const store::UsedFile& file, const std::string& path,
                         FileConditions& conditions);

  UsedFiles& files_;
  std::span<const std::uint64_t> hosts_;
};

}  // namespace image

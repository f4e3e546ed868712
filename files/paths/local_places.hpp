// Where files do not outlast an allocation, so that those which the job makes there belong in its image.
//
// These are the temporary directories, and the file systems of one host other than that of CKPT_DIR. On a
// workstation the whole job may lie in /tmp, so the part of a temporary directory that holds the working
// directory or the checkpoints is as lasting as they are. So is the working directory's disk, unless the
// checkpoints go to a network file system.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/paths.hpp"

namespace files {

// Paths are resolved ones.
class LocalPlaces {
 public:
  LocalPlaces(const std::vector<std::string>& temporary_dirs, std::string launch_dir,
              const std::string& checkpoint_dir);

  bool contains(const std::string& path);
  bool is_host_only(const std::string& path);
  // In a temporary directory that is named after the batch job, so that no other job writes there.
  bool is_of_this_allocation(const std::string& path) const;

 private:
  struct Disk {
    bool is_host_only = false;
    bool is_lasting = false;
  };

  bool is_temporary_in(const std::string& directory, const std::string& path) const;
  Disk disk_of(const std::string& path);

  std::string launch_dir_;
  std::string checkpoint_dir_;
  std::vector<std::string> named_;  // the launch's, but for those that are everybody's
  std::vector<std::string> allocated_;
  std::map<std::string, Disk> disks_;  // by directory
};

bool is_in_memory(const std::string& path);

}  // namespace files

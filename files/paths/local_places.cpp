#include "files/paths/local_places.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/host.hpp"
#include "base/temporary_dirs.hpp"

namespace files {
namespace {

constexpr std::size_t kMostKnownDirectories = 4096;

dev_t device_at(const std::string& path) { return base::status_of(path).value_or(base::Status{}).st_dev; }

bool has_job_id(const std::string& directory) {
  return std::ranges::any_of(std::array{"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}, [&](const char* variable) {
    const char* id = std::getenv(variable);
    return id != nullptr && id[0] != '\0' && base::name_of(directory).find(id) != std::string::npos;
  });
}

}  // namespace

bool is_in_memory(const std::string& path) {
  struct statfs system {};
  return ::statfs(path.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

LocalPlaces::LocalPlaces(const std::vector<std::string>& temporary_dirs, std::string launch_dir,
                         const std::string& checkpoint_dir)
    : launch_dir_(std::move(launch_dir)),
      checkpoint_dir_(
          base::resolve(AT_FDCWD, checkpoint_dir.c_str(), base::LastLink::Follow).value_or(checkpoint_dir)) {
  for (const std::string& entry : temporary_dirs) {
    const std::string directory = base::directory_in(entry);
    if (base::is_common_dir(directory) || std::ranges::count(named_, directory) != 0) continue;
    named_.push_back(directory);
    if (has_job_id(directory)) allocated_.push_back(directory);
  }
}

bool LocalPlaces::is_temporary_in(const std::string& directory, const std::string& path) const {
  if (path == directory || !base::is_within(path, directory)) return false;
  if (!base::is_common_dir(directory) && !base::is_within(checkpoint_dir_, directory)) return true;
  const std::string top = path.substr(0, path.find('/', directory.size() + 1));
  return launch_dir_ != directory && !base::is_within(launch_dir_, top) &&
         !base::is_within(checkpoint_dir_, top);
}

LocalPlaces::Disk LocalPlaces::disk_of(const std::string& path) {
  if (disks_.size() > kMostKnownDirectories) disks_.clear();
  const auto [entry, is_new] = disks_.try_emplace(base::parent_of(path));
  auto& [directory, disk] = *entry;
  if (is_new && base::is_on_local_file_system(directory)) {
    const dev_t device = device_at(directory);
    disk.is_host_only = device != device_at(checkpoint_dir_);
    disk.is_lasting = device == device_at(launch_dir_) && base::is_on_local_file_system(checkpoint_dir_) &&
                      !is_in_memory(directory);
  }
  return disk;
}

bool LocalPlaces::is_host_only(const std::string& path) {
  const Disk disk = disk_of(path);
  return disk.is_host_only && !disk.is_lasting;
}

bool LocalPlaces::contains(const std::string& path) {
  const auto holds = [&](const std::string& directory) { return is_temporary_in(directory, path); };
  return std::ranges::any_of(named_, holds) || holds("/tmp") || holds("/var/tmp") || holds("/dev/shm") ||
         is_host_only(path);
}

bool LocalPlaces::is_of_this_allocation(const std::string& path) const {
  return std::ranges::any_of(allocated_,
                             [&](const std::string& directory) { return is_temporary_in(directory, path); });
}

}  // namespace files

#include "journal/disks.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <cstddef>
#include <cstring>

#include "base/host.hpp"
#include "base/paths.hpp"
#include "journal/undo_log.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

constexpr std::size_t kLongestDisk = 2 * kLongestRecordPath;

// The root of a mount.
struct Disk {
  std::string host;
  std::string boot;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t born = 0;
  std::string path;

  std::string domain() const {
    const std::uint64_t id = store::checksum(fmt::format("{} {} {}", boot, device, inode));
    return fmt::format("{}{:016x}", kDiskDomainPrefix, id);
  }

  // A volume can go from host to host. A root file system is more likely a copy of the same image.
  bool is_same(const Disk& other) const {
    if (inode != other.inode) return false;
    if (boot == other.boot) return device == other.device;
    return host == other.host || (born != 0 && born == other.born && path != "/");
  }
};

// The headers of Linux before 5.8 lack STATX_MNT_ID and stx_mnt_id, and such a kernel leaves it 0.
constexpr unsigned kWantMountId = 0x1000;

std::uint64_t mount_id_in(const struct statx& status) {
  std::uint64_t id = 0;
  std::memcpy(&id,
              reinterpret_cast<const char*>(&status) + offsetof(struct statx, stx_dev_minor) +
                  sizeof status.stx_dev_minor,
              sizeof id);
  return id;
}

std::optional<struct statx> examine(const std::string& path) {
  struct statx status {};
  const unsigned wanted = STATX_INO | STATX_BTIME | kWantMountId;
  if (::statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, wanted, &status) != 0) return std::nullopt;
  return status;
}

Disk disk_at(const std::string& root) {
  const std::optional<struct statx> status = examine(root);
  Disk disk{.host = base::host_name(), .boot = platform::boot_id(), .path = root};
  if (!status) return disk;
  disk.device = makedev(status->stx_dev_major, status->stx_dev_minor);
  disk.inode = status->stx_ino;
  if ((status->stx_mask & STATX_BTIME) != 0 && status->stx_btime.tv_nsec != 0)
    disk.born = store::checksum(fmt::format("{}.{}", status->stx_btime.tv_sec, status->stx_btime.tv_nsec));
  return disk;
}

}  // namespace

MountId mount_of(std::string path) {
  std::optional<struct statx> status;
  while (!(status = examine(path)) && path != base::parent_of(path)) path = base::parent_of(path);
  if (!status) return {};
  return {makedev(status->stx_dev_major, status->stx_dev_minor), mount_id_in(*status)};
}

Domain domain_of(const std::string& directory, const std::string& checkpoint_dir) {
  const MountId mount = mount_of(directory);
  if (mount == mount_of(checkpoint_dir) || !base::is_on_local_file_system(directory)) return {kSharedDomain};
  std::string root = directory;
  while (root != base::parent_of(root) && mount_of(base::parent_of(root)) == mount)
    root = base::parent_of(root);
  const Disk disk = disk_at(root);
  return {disk.domain(), fmt::format("host {}\nboot {}\ndevice {}\ninode {}\nborn {}\n{}", disk.host,
                                     disk.boot, disk.device, disk.inode, disk.born, disk.path)};
}

std::optional<std::string> name_on_this_host(const std::string& domain, const std::string& directory) {
  if (domain.starts_with(kBootDomainPrefix)) {
    return domain.substr(kBootDomainPrefix.size()) == platform::boot_id() ? std::optional(domain)
                                                                          : std::nullopt;
  }
  const std::string text = store::read_whole(directory + "/disk", kLongestDisk).value_or("");
  std::string_view rest = text;
  const auto next = [&] {
    const std::string_view line = platform::take_line(rest);
    return std::string(line.substr(line.find(' ') + 1));
  };
  const Disk then{
      next(),           next(), base::to_number(next()), base::to_number(next()), base::to_number(next()),
      std::string(rest)};
  const Disk now = disk_at(then.path);
  return now.inode != 0 && now.is_same(then) ? std::optional(now.domain()) : std::nullopt;
}

}  // namespace journal

#include "process/snapshot/memory_room.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.hpp"
#include "platform/procfs.hpp"
#include "process/snapshot/snapshot_memory.hpp"

namespace process {
namespace {

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

struct CgroupFiles {
  const char* folder;
  std::array<const char*, 2> limits;
  const char* usage;
  std::array<const char*, 2> page_cache;
};
constexpr CgroupFiles kVersion1{"/memory",
                                {"/memory.limit_in_bytes", "/memory.memsw.limit_in_bytes"},
                                "/memory.usage_in_bytes",
                                {"total_active_file ", "total_inactive_file "}};
constexpr CgroupFiles kVersion2{
    "", {"/memory.max", "/memory.high"}, "/memory.current", {"active_file ", "inactive_file "}};

std::uint64_t room_in(const std::string& cgroup, const CgroupFiles& files) {
  std::uint64_t limit = kUnlimited;
  for (const char* name : files.limits) {
    limit = std::min(
        limit, platform::number_after(platform::read_kernel_file(cgroup + name), "").value_or(kUnlimited));
  }
  if (limit == kUnlimited) return kUnlimited;
  std::uint64_t used =
      platform::number_after(platform::read_kernel_file(cgroup + files.usage), "").value_or(0);
  const std::string statistics = platform::read_kernel_file(cgroup + "/memory.stat");
  for (const char* label : files.page_cache)
    used -= std::min(used, platform::number_after(statistics, label).value_or(0));
  return limit - std::min(limit, used);
}

// In a container the upper levels of the path do not exist, and the top one is the container's.
std::uint64_t room_along(const std::string& mount, std::string_view path, const CgroupFiles& files) {
  std::uint64_t room = kUnlimited;
  while (true) {
    room = std::min(room, room_in(mount + files.folder + std::string(path), files));
    const std::size_t last = path.rfind('/');
    if (last == std::string_view::npos) return room;
    path = path.substr(0, last);
  }
}

}  // namespace

std::uint64_t memory_room(const std::string& proc, const std::string& cgroups) {
  const auto available =
      platform::number_after(platform::read_kernel_file(proc + "/meminfo"), "MemAvailable:");
  std::uint64_t room = available ? *available * kKiB : kUnlimited;
  const std::string membership = platform::read_kernel_file(proc + "/self/cgroup");
  for (std::string_view rest = membership; !rest.empty();) {
    std::string_view line = platform::take_line(rest);  // id:controllers:path
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string_view path = line.substr(std::min(line.size(), controllers.size() + 1));
    if (controllers.empty()) room = std::min(room, room_along(cgroups, path, kVersion2));
    if (controllers == "memory") room = std::min(room, room_along(cgroups, path, kVersion1));
  }
  return room;
}

std::uint64_t size_of_copy() {
  const std::string status = platform::read_kernel_file("/proc/self/status");
  return (platform::number_after(status, "RssAnon:").value_or(0) +
          platform::number_after(status, "VmPTE:").value_or(0)) *
         kKiB;
}

bool copy_on_write_fits(int ranks_on_host, std::uint64_t by_members) {
  const auto ranks = static_cast<std::uint64_t>(std::max(ranks_on_host, 1));
  return (size_of_copy() + by_members + kForWriterAndCriu) * ranks <= memory_room("/proc", "/sys/fs/cgroup");
}

void require_room_for_huge_pages(int ranks_on_host) {
  const std::uint64_t copies = private_huge_bytes() * static_cast<std::uint64_t>(std::max(ranks_on_host, 1));
  if (copies == 0 || copies <= memory_room("/proc", "/sys/fs/cgroup")) return;
  base::fail(
      "the ranks' private huge pages must be copied, and this host lacks the {} MiB for that. Ask for more "
      "memory, or use transparent huge pages",
      copies / kKiB / kKiB);
}

}  // namespace process

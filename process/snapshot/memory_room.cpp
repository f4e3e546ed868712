#include "process/snapshot/memory_room.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include <cstdlib>
#include "base/error.hpp"
#include "platform/memory_gauge.hpp"
#include "platform/procfs.hpp"
#include "process/snapshot/snapshot_memory.hpp"

namespace process {
namespace {

constexpr std::uint64_t kKiB = 1024;
// What a core copies in some 10 ms. The writer may need as long to notice, and to hold the rank.
constexpr std::uint64_t kReservePerCore = std::uint64_t{24} << 20;

// How many of the host's cores can be writing to the memory of ranks like this one.
std::uint64_t busy_cores(std::uint64_t ranks) {
  std::uint64_t each =
      platform::number_after(platform::read_kernel_file("/proc/self/status"), "Threads:").value_or(1);
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    each = std::min<std::uint64_t>(each, CPU_COUNT(&allowed));
  return std::clamp<std::uint64_t>(::sysconf(_SC_NPROCESSORS_ONLN), 1, ranks * each);
}

bool slurm_kills_step() {
  const char* const value = std::getenv("SLURM_OOM_KILL_STEP");
  return value != nullptr && std::string_view(value) != "0";
}

}  // namespace

std::uint64_t size_of_copy() {
  const std::string status = platform::read_kernel_file("/proc/self/status");
  return (platform::number_after(status, "RssAnon:").value_or(0) +
          platform::number_after(status, "VmPTE:").value_or(0)) *
         kKiB;
}

Room room_for_copies(int ranks_on_host, std::uint64_t by_members) {
  const auto ranks = static_cast<std::uint64_t>(std::max(ranks_on_host, 1));
  const platform::MemoryGauge gauge;
  const std::uint64_t room = gauge.room();
  const std::uint64_t beyond_holding = (by_members + kForWriterAndCriu) * ranks;
  const std::uint64_t cores = busy_cores(ranks);
  const std::uint64_t reserve = kReservePerCore * cores;
  if (room >= beyond_holding + size_of_copy() * ranks) return {Room::Ample, reserve, cores};
  if (room < beyond_holding + reserve || gauge.kills_all() || slurm_kills_step()) return {Room::None};
  return {Room::Tight, reserve + by_members * ranks, cores};
}

void require_room_for_huge_pages(int ranks_on_host) {
  const std::uint64_t copies = private_huge_bytes() * static_cast<std::uint64_t>(std::max(ranks_on_host, 1));
  if (copies == 0 || copies <= platform::MemoryGauge().room()) return;
  base::fail(
      "the ranks' private huge pages must be copied, and this host lacks the {} MiB for that. Ask for more "
      "memory, or use transparent huge pages",
      copies / kKiB / kKiB);
}

}  // namespace process

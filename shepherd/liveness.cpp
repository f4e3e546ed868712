#include "shepherd/liveness.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "criu_bridge/lineage.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

bool proc_file_has(pid_t pid, const char* name, std::string_view text) {
  return platform::read_kernel_file(fmt::format("/proc/{}/{}", pid, name)).find(text) != std::string::npos;
}

bool is_starting_mpi(pid_t pid) {
  // Without the library: Open MPI has loaded its plugins, or MPICH waits for its launcher.
  if (!proc_file_has(pid, "maps", "/libckptpmpi")) {
    return proc_file_has(pid, "maps", "/mca_ess_") ||
           (proc_file_has(pid, "maps", "/libmpi") && proc_file_has(pid, "wchan", "unix_stream"));
  }
  return criu_bridge::has_mark_of_fresh_start(pid);
}

bool is_stopped(pid_t pid) { return proc_file_has(pid, "status", "State:\tT"); }

}  // namespace

SignOfLife::SignOfLife(const std::string& room, int rank) : file_(store::open_lock_file(room + "/alive")) {
  store::try_lock(file_.get(), rank);
}

bool SignOfLife::is_seen(int rank) const {
  struct flock byte {};
  byte.l_type = F_WRLCK;
  byte.l_start = rank;
  byte.l_len = 1;
  // A file system that fails for a moment has not shown a death.
  if (::fcntl(file_.get(), F_GETLK, &byte) != 0) return errno == EIO || errno == ESTALE;
  return byte.l_type != F_UNLCK;
}

std::map<int, RankState> ranks_on_this_host() {
  std::map<int, RankState> found;
  for (const pid_t child : platform::children_of(criu_bridge::own_lineage().daemon)) {
    const std::optional<int> rank = criu_bridge::rank_of(child);
    if (!rank) continue;
    const std::vector<pid_t> family = platform::family_of(child);
    RankState& state = found[*rank];
    if (std::ranges::any_of(family, is_stopped)) state = RankState::Stopped;
    if (std::ranges::any_of(family, is_starting_mpi)) state = RankState::StartingMpi;
  }
  return found;
}

}  // namespace shepherd

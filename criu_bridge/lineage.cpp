#include "criu_bridge/lineage.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "backend/family/families.hpp"
#include "base/launcher.hpp"
#include "criu_bridge/local_socket.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

// One launcher may be started by another, and then has a rank's variable itself.
bool is_daemon(std::string_view name) {
  return family::lists(&family::Facts::daemons, name) || name == "slurmstepd" || name == "palsd" ||
         name == "flux-shell";
}

// Beginnings of names.
constexpr auto kMereWaiters =
    std::to_array<std::string_view>({"ckptpmpi", "apptainer", "singularity", "starter"});
constexpr auto kMereWaitersInFull =
    std::to_array<std::string_view>({"time", "timeout", "strace", "ltrace", "perf", "unshare", "flock",
                                     "setsid", "bwrap", "sinit", "appinit"});

constexpr const char* kFreshStart = "ckptpmpi-fresh-start";

// Hydra puts nothing in the environment that names a launch, but all its proxies are told the same address.
std::string hydra_address() {
  const std::string fd(base::variable("PMI_FD"));
  const pid_t proxy = fd.empty() ? own_lineage().daemon : peer_of(std::atoi(fd.c_str())).pid;
  const std::string words = platform::read_kernel_file(fmt::format("/proc/{}/cmdline", proxy));
  const std::string_view option = "--control-port";
  const std::size_t place = words.find(option);
  if (place == std::string::npos || place + option.size() >= words.size()) return "";
  const std::string address = &words[place + option.size() + 1];
  return address.substr(address.rfind(':') + 1);  // the host's name may differ between proxies
}

}  // namespace

std::string launch_key() {
  if (std::string name(base::variable("PMIX_NAMESPACE")); !name.empty()) return name;
  if (std::string port = hydra_address(); !port.empty()) return "hydra " + port;
  for (const char* name : {"PALS_APID", "FLUX_JOB_ID"}) {
    if (std::string id(base::variable(name)); !id.empty()) return id;
  }
  return fmt::format("slurm {}.{}", base::variable("SLURM_JOB_ID"), base::variable("SLURM_STEP_ID"));
}

bool Lineage::includes(pid_t pid) const { return pid == daemon || std::ranges::count(wrappers, pid) != 0; }

std::vector<pid_t> Lineage::scripts() const {
  std::vector<pid_t> found = wrappers;
  std::erase_if(found, [](pid_t pid) {
    const std::string name = platform::program_name(pid);
    return std::ranges::count(kMereWaitersInFull, name) != 0 ||
           std::ranges::any_of(kMereWaiters, [&](std::string_view start) { return name.starts_with(start); });
  });
  return found;
}

Lineage own_lineage() {
  const int rank = base::launch_place().rank;
  Lineage lineage{{}, static_cast<pid_t>(::syscall(SYS_getppid))};
  while (lineage.daemon > 0 && rank_of(lineage.daemon) == rank &&
         !is_daemon(platform::program_name(lineage.daemon))) {
    lineage.wrappers.push_back(lineage.daemon);
    lineage.daemon = platform::parent_process(lineage.daemon);
  }
  return lineage;
}

base::ScopedFd mark_fresh_start() {
  return base::ScopedFd(static_cast<int>(::syscall(SYS_memfd_create, kFreshStart, MFD_CLOEXEC)));
}

bool has_mark_of_fresh_start(pid_t pid) {
  return std::ranges::any_of(platform::numbers_in(fmt::format("/proc/{}/fd", pid)), [pid](int fd) {
    return base::link_target(fmt::format("/proc/{}/fd/{}", pid, fd))
        .starts_with(fmt::format("/memfd:{}", kFreshStart));
  });
}

std::optional<int> rank_of(pid_t pid) {
  const std::string_view variable = base::launch_place().variable;
  if (variable.empty()) return std::nullopt;
  const std::string environment = '\0' + platform::read_kernel_file(fmt::format("/proc/{}/environ", pid));
  const std::string key = '\0' + fmt::format("{}=", variable);
  const std::size_t place = environment.find(key);
  if (place == std::string::npos) return std::nullopt;
  return static_cast<int>(std::strtol(&environment[place + key.size()], nullptr, 10));
}

}  // namespace criu_bridge

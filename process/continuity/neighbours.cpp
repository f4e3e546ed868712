#include "process/continuity/neighbours.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <vector>

#include "base/host.hpp"
#include "platform/arch.hpp"
#include "platform/procfs.hpp"
#include "process/continuity/identity.hpp"

namespace process {
namespace {

// Global for the interposers that take a pid.
constinit const std::vector<Residence>* renumbered = nullptr;

std::uint64_t inode_of(const char* path) {
  struct stat status {};
  return ::stat(path, &status) == 0 ? status.st_ino : 0;
}

// The application may have learnt the number anew, as that of a thread, its parent or a child.
bool is_relative(pid_t pid) {
  siginfo_t state{};
  return arch::system_call(SYS_tgkill, kernel_pid(), pid, 0) == 0 || arch::system_call(SYS_getppid) == pid ||
         arch::system_call(SYS_waitid, P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

Residence own_residence() {
  const std::string host =
      fmt::format("{} {} {}", base::host_name(), inode_of("/proc/self/ns/net"), platform::boot_id());
  return {std::hash<std::string>()(host), inode_of("/proc/self/ns/pid"), to_application_pid(kernel_pid()),
          kernel_pid()};
}

void note_neighbours(std::span<const Residence> on_host) {
  const std::uint64_t own_namespace = inode_of("/proc/self/ns/pid");
  std::vector<Residence> changed;
  std::ranges::copy_if(on_host, std::back_inserter(changed), [&](const Residence& rank) {
    return rank.pid_namespace == own_namespace && rank.first_pid != rank.pid;
  });
  if (changed.empty() && renumbered == nullptr) return;
  // The old list stays: a thread may have been parked while it read it.
  renumbered = new std::vector(std::move(changed));
}

pid_t to_neighbours_pid(pid_t application) {
  const std::vector<Residence>* const list = renumbered;
  if (list == nullptr) return application;
  const auto rank = std::ranges::find(*list, application, &Residence::first_pid);
  return rank == list->end() || is_relative(application) ? application : rank->pid;
}

}  // namespace process

#include "cli/countdown.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "criu_bridge/child.hpp"
#include "criu_bridge/lineage.hpp"

namespace cli {
namespace {

bool counts_down(pid_t pid) {
  const std::string program = criu_bridge::read_link(fmt::format("/proc/{}/exe", pid));
  const std::string name = program.substr(program.rfind('/') + 1);
  if (!name.starts_with("orte") && !name.starts_with("prte")) return false;
  const long call =
      std::strtol(criu_bridge::read_proc(fmt::format("/proc/{}/syscall", pid)).c_str(), nullptr, 10);
  return call == SYS_clock_nanosleep || call == SYS_nanosleep;
}

}  // namespace

void CountdownPause::look() {
  for (const pid_t pid : criu_bridge::family_of(::getpid())) {
    if (std::ranges::count(stopped_, pid) == 0 && counts_down(pid) && ::kill(pid, SIGSTOP) == 0)
      stopped_.push_back(pid);
  }
}

bool CountdownPause::end() {
  for (const pid_t pid : stopped_) ::kill(pid, SIGCONT);
  return !std::exchange(stopped_, {}).empty();
}

}  // namespace cli

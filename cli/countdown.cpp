#include "cli/countdown.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "backend/family/families.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"

namespace cli {
namespace {

std::vector<pid_t> launchers_below() {
  std::vector<pid_t> found = platform::family_of(::getpid());
  std::erase_if(found, [](pid_t pid) {
    const std::string name = platform::program_name(pid);
    return !family::lists(&family::Facts::terminators, name);
  });
  return found;
}

bool is_dead(pid_t pid) { return platform::state_of(pid).is_zombie; }

bool counts_down(pid_t pid) {
  if (std::ranges::any_of(platform::children_of(pid), is_dead)) return true;
  const long call =
      std::strtol(platform::read_kernel_file(fmt::format("/proc/{}/syscall", pid)).c_str(), nullptr, 10);
  return call == SYS_clock_nanosleep || call == SYS_nanosleep;
}

}  // namespace

// Only on a change, since the launcher reports each SIGCONT.
void CountdownPause::Launcher::set_stopped(bool stopped) {
  if (std::exchange(is_stopped, stopped) != stopped) ::kill(pid, stopped ? SIGSTOP : SIGCONT);
}

void CountdownPause::begin() {
  for (const pid_t pid : launchers_below()) launchers_.emplace_back(Launcher{pid}).set_stopped(true);
}

void CountdownPause::look() {
  for (Launcher& launcher : launchers_) launcher.set_stopped(counts_down(launcher.pid));
}

bool CountdownPause::end() {
  const bool any = std::ranges::any_of(launchers_, counts_down, &Launcher::pid);
  for (Launcher& launcher : std::exchange(launchers_, {})) launcher.set_stopped(false);
  return any;
}

}  // namespace cli

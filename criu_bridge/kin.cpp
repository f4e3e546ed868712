#include "criu_bridge/kin.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/error.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/orphan.hpp"
#include "criu_bridge/snapshot_wait.hpp"
#include "criu_bridge/tool.hpp"
#include "platform/arch.hpp"
#include "platform/processes.hpp"

namespace criu_bridge {
namespace {

std::string name_of_mapping(std::uint64_t mark) { return "ckptpmpi-rank-" + mark_as_text(mark); }

// The kernel may skip a child while another ends.
std::vector<pid_t> settled_children_of(pid_t parent) {
  constexpr int kMostLooks = 5;
  std::vector<pid_t> children = platform::children_of(parent);
  for (int look = 1; look < kMostLooks; ++look) {
    const std::vector<pid_t> before = std::exchange(children, platform::children_of(parent));
    if (before == children) break;
  }
  return children;
}

}  // namespace

std::string mark_as_text(std::uint64_t mark) { return fmt::format("{:016x}", mark); }

bool Marks::are_on(pid_t pid) const {
  const platform::ProcessState state = platform::state_of(pid);
  if (state.has_ended() || state.stack_start == 0) return false;  // or it is another user's
  const bool is_fork = state.stack_start == stack_of_root;
  const std::string text =
      platform::read_kernel_file(fmt::format("/proc/{}/{}", pid, is_fork ? "maps" : "environ"));
  return text.find(is_fork
                       ? name_of_mapping(mark)
                       : fmt::format("{}=16:{}", kMemberVariable, mark_as_text(mark))) != std::string::npos;
}

void wear_mark(std::uint64_t mark) {
  static constinit long place = 0;  // Global, since each launch reuses it.
  const base::ScopedFd file(
      static_cast<int>(arch::system_call(SYS_memfd_create, name_of_mapping(mark).c_str(), MFD_CLOEXEC)));
  const long mapped = arch::system_call(SYS_mmap, place, arch::kPageSize, PROT_NONE,
                                        MAP_PRIVATE | (place != 0 ? MAP_FIXED : 0), file.get(), 0);
  if (mapped < 0) base::fail("cannot map a file in memory: {}", base::errno_text(static_cast<int>(-mapped)));
  place = mapped;
}

std::vector<pid_t> orphans_of(pid_t root, const Marks& marks) {
  std::set<pid_t> above{1};
  for (pid_t pid = root; pid > 0; pid = platform::parent_process(pid)) above.insert(pid);
  std::vector<pid_t> found;
  for (const pid_t ancestor : above) {
    if (ancestor == root) continue;
    for (const pid_t child : settled_children_of(ancestor)) {
      if (!above.contains(child) && marks.are_on(child) &&
          !platform::process_name(child).starts_with(kNameWhenReady))
        found.push_back(child);
    }
  }
  return found;
}

pid_t start_reaper(const std::string& tool, const Marks& marks) {
  const base::ScopedFd root = watch_for_end(static_cast<pid_t>(arch::system_call(SYS_getpid)));
  return spawn_orphan({tool, kReaperCommand, std::to_string(marks.mark), std::to_string(marks.stack_of_root)},
                      root.get(), root.get(), false);
}

// A stopped process starts no other, and keeps its children below it.
void reap_when_root_ends(const Marks& marks) {
  close_from(STDOUT_FILENO);
  ::setsid();
  ::prctl(PR_SET_NAME, "ckpt-reaper");
  std::ignore = ::chdir("/");
  pollfd root{STDIN_FILENO, POLLIN, 0};
  TEMP_FAILURE_RETRY(::poll(&root, 1, -1));
  std::set<pid_t> doomed;
  for (bool has_found = true; std::exchange(has_found, false);) {
    for (const pid_t pid : platform::numbers_in("/proc")) {
      if (doomed.contains(pid) || !(doomed.contains(platform::parent_process(pid)) || marks.are_on(pid)))
        continue;
      ::kill(pid, SIGSTOP);
      has_found = doomed.insert(pid).second;
    }
  }
  for (const pid_t pid : doomed) ::kill(pid, SIGKILL);
}

}  // namespace criu_bridge

#include "process/threads/pids.hpp"

#include <sys/syscall.h>

#include "platform/arch.hpp"

namespace process {
namespace {

// Global for signal handlers, and for the interposers of getpid and kill.
constinit RankPids own_pids;

}  // namespace

const RankPids& rank_pids() { return own_pids; }

pid_t kernel_pid() { return static_cast<pid_t>(arch::system_call(SYS_getpid)); }

pid_t to_application_pid(pid_t kernel) { return kernel == own_pids.now ? own_pids.first : kernel; }

bool is_rank_process() { return own_pids.now == 0 || own_pids.now == kernel_pid(); }

void become_rank_process() {
  if (own_pids.now != kernel_pid()) own_pids = {kernel_pid(), kernel_pid()};
}

void note_new_pid() { own_pids.now = kernel_pid(); }

}  // namespace process

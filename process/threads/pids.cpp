#include "process/threads/pids.hpp"

#include <sys/syscall.h>

#include <algorithm>

#include "platform/arch.hpp"

namespace process {
namespace {

using criu_bridge::Renumbering;

constexpr pid_t kBeyondAnyPid = 1 << 22;  // PID_MAX_LIMIT

// Global for signal handlers, and for the interposers of getpid and kill.
constinit OwnPids pids;
constinit const Renumbering* present_numbers = nullptr;

bool is_taken(pid_t application) {
  return application == pids.first ||
         (present_numbers != nullptr &&
          std::ranges::count(present_numbers->processes, application, &Renumbering::Pair::shown) != 0);
}

}  // namespace

const OwnPids& own_pids() { return pids; }

pid_t kernel_pid() { return static_cast<pid_t>(arch::system_call(SYS_getpid)); }

pid_t to_application_pid(pid_t kernel) {
  if (kernel == pids.now) return pids.first;
  if (kernel <= 0 || present_numbers == nullptr) return kernel;
  for (const Renumbering::Pair& process : present_numbers->processes) {
    if (process.kernel == kernel) return process.shown;
  }
  while (is_taken(kernel)) kernel += kBeyondAnyPid;
  return kernel;
}

std::optional<pid_t> known_kernel_pid(pid_t application) {
  if (application == pids.first) return pids.now;
  if (present_numbers == nullptr) return std::nullopt;
  for (const Renumbering::Pair& process : present_numbers->processes) {
    if (process.shown == application) return process.kernel;
  }
  if (application > kBeyondAnyPid && is_taken(application - kBeyondAnyPid))
    return application % kBeyondAnyPid;
  return std::nullopt;
}

const Renumbering* renumbering() { return present_numbers; }

// The old table stays: a thread may have been parked while it read it.
void renumber(Renumbering numbers) { present_numbers = new Renumbering(std::move(numbers)); }

bool is_own_process() { return pids.now == 0 || pids.now == kernel_pid(); }

void become_own_process() {
  const pid_t now = kernel_pid();
  if (pids.now == now) return;
  const pid_t first = to_application_pid(now);
  pids = {first, now};
}

void note_new_pid() { pids.now = kernel_pid(); }

}  // namespace process
